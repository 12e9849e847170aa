"""What happens to a request on either transport: translation, the user's transforms, and a loud failure."""

from collections.abc import Callable, Sequence

from threadtap.errors import ThreadtapError
from threadtap.translate.translator import Forward, Local, Translator
from threadtap.wire.events import error_body
from threadtap.wire.exchange import Mode
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.metadata import read_turn

Transform = Callable[[JsonObject], JsonObject]
FAILURE_CODE = "threadtap_translation_failed"


class Pipeline:
    def __init__(
        self,
        mode: Mode,
        notify: Callable[[str], None],
        transforms: Sequence[Transform] = (),
        *,
        refuse_ciphertext: bool = False,
    ) -> None:
        self.mode, self._notify, self._transforms = mode, notify, transforms
        self._translator = None if mode == "observe" else Translator(mode, notify, refuse_ciphertext=refuse_ciphertext)

    @property
    def may_rewrite(self) -> bool:
        return bool(self._translator or self._transforms)

    def request(self, body: JsonObject, turn_header: str) -> Forward | Local:
        outcome = self._translator.request(body, read_turn(body, turn_header)) if self._translator else Forward(body)
        if isinstance(outcome, Local):
            return outcome
        for transform in self._transforms:
            if (transformed := transform(outcome.body)) != outcome.body:
                outcome = Forward(transformed, outcome.rewriter)
        return outcome

    def failure(self, what: str, error: Exception) -> JsonObject:
        """The error for Codex. mitmproxy forwards whatever a hook that raised has left, so any exception ends here."""
        cause = str(error) if isinstance(error, ThreadtapError) else f"{type(error).__name__}: {error}"
        advice = " To pass traffic through untranslated, use --mode observe." if self._translator else ""
        message = f"could not translate the {what}: {cause}.{advice}"
        self._notify(message)
        return error_body(f"threadtap {message}", FAILURE_CODE)
