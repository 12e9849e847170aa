"""What happens to a request on either transport: translation, the user's transforms, and a loud failure."""

from collections.abc import Callable, Sequence

from threadtap.errors import cause_of, with_traceback
from threadtap.translate.translator import Forward, Local, Translator
from threadtap.wire.events import error_body
from threadtap.wire.exchange import Mode, translation_of
from threadtap.wire.jsondata import JsonObject, same_json
from threadtap.wire.metadata import read_turn

BodyRewrite = Callable[[JsonObject], JsonObject]
FAILURE_CODE = "threadtap_translation_failed"


class Pipeline:
    def __init__(
        self,
        mode: Mode,
        notify: Callable[[str], None],
        transforms: Sequence[BodyRewrite] = (),
        *,
        refuse_ciphertext: bool = False,
    ) -> None:
        self.mode, self.notify, self._transforms = mode, notify, transforms
        self._translator: Translator | None = None
        if mode != "observe":
            self._translator = Translator(translation_of(mode), notify, refuse_ciphertext=refuse_ciphertext)

    @property
    def may_rewrite(self) -> bool:
        return bool(self._translator or self._transforms)

    def request(self, body: JsonObject, turn_header: str) -> Forward | Local:
        outcome = self._translator.request(body, read_turn(body, turn_header)) if self._translator else Forward(body)
        if isinstance(outcome, Local):
            return outcome
        for transform in self._transforms:
            transformed = transform(outcome.body)
            if not same_json(transformed, outcome.body):
                outcome = Forward(transformed, outcome.rewriter)
        return outcome

    def failure(self, what: str, error: Exception) -> JsonObject:
        """Tells the user, and gives the error for Codex."""
        advice = " To pass traffic through untranslated, use --mode observe." if self._translator else ""
        message = f"could not translate the {what}: {cause_of(error)}.{advice}"
        self.notify(with_traceback(message, error))
        return error_body(f"threadtap {message}", FAILURE_CODE)
