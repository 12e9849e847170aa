r"""Finds secrets in text that an export leaves readable: by their own shape, or by the words that announce them.

The text is prose, a command, a config file or code, and often sits in a JSON or JavaScript string. So a line may end
in the two characters `\n`, and a quote may follow backslashes. Each pattern has a group `secret`, and what announces
the secret stays. Every open-ended search is bounded, so that no text takes more than linear time.
"""

import re
from collections.abc import Iterator

SECRET = "[redacted secret]"
SHORTEST_SECRET = 4
Span = tuple[int, int]

_SPACE = r"(?:[ \t]|\\{1,8}t)"
_NEWLINE = r"(?:\r?\n|(?:\\{1,8}r)?\\{1,8}n)"
_QUOTE = r"""\\{0,8}["'`]"""
_WORD_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
# A quote belongs to an unquoted value only in the middle of a word, and a backslash only where it escapes nothing.
_CHARACTER = rf"""(?:[^\s"'`\\]|{_QUOTE}(?=\w)|\\{{1,8}}(?![nrt"'`\\]))"""
_BARE = rf"(?!{_QUOTE}){_CHARACTER}++"
_LINE = rf"{_BARE}(?: {{1,4}}(?!#){_BARE})*+"
_QUOTED = rf"[bru]?(?P<quote>{_QUOTE})(?![\s,)\]}}]|(?P=quote))(?P<secret>.{{1,2000}}?)(?<!\\)(?P=quote)"
# Any value that another cookie follows; the last one ends at a quote that it did not open.
_COOKIE = rf"""[\w.%-]{{1,80}}=(?:[^\s;]{{0,300}}+(?=; ?\w)|{_QUOTE}[^\s;"'\\]++{_QUOTE}|[^\s;"'`\\]*+)"""
_SAME_COMMAND = r"\b(?:[^\n|;]|(?<=\\)\n){0,300}?"


def _patterns(*patterns: str) -> list[re.Pattern[str]]:
    return [re.compile(pattern) for pattern in patterns]


def _then_a_value(before: str) -> tuple[str, str]:
    """Also one whose closing quote was cut off."""
    return before + _QUOTED, rf"{before}(?:{_QUOTE})?(?P<secret>{_BARE})"


_VENDORS = (
    r"[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|hf_|AIza|ya29\.|GOCSPX-|A[KS]IA|npm_(?![a-z]+_)|pypi-AgE"
    r"|gsk_|xai-|pplx-|r8_|nvapi-|whsec_|shp(?:at|ss)_|do[por]_v1_|dckr_pat_|lin_api_|hv[sb]\.|SG\.|AGE-SECRET-KEY-"
)
_KEY_LABEL = r"[A-Z0-9 ]{0,30}(?:PRIVATE|SECRET) KEY(?: BLOCK)? ?-{4,5}"
BY_SHAPE = _patterns(
    rf"(?s)(?P<secret>----[- ]BEGIN {_KEY_LABEL}.*?(?:END {_KEY_LABEL}|\Z))",
    rf"Private-Lines: \d+{_NEWLINE}(?P<secret>(?:[A-Za-z0-9+/=]++{_NEWLINE})+)",  # PuTTY's
    rf"(?=[\w.-]{{19}}){_WORD_START}(?P<secret>(?:{_VENDORS})[\w-]{{16,}}(?:\.[\w-]{{16,}})*|eyJ[\w-]{{8,}}\.[\w-]{{8,}}\.[\w-]*)",
    r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]{16,})",
    r"(?i:bearer|basic) (?=[A-Za-z]{0,99}[0-9_=]|[\w.-]{20}|[A-Za-z]{0,99}[a-z][A-Z])(?P<secret>[\w.+/=~-]{8,})",
    # A login in a URL. The password may hold anything, but a web address may have an `@` after its port.
    rf"://(?<!http://)(?<!https://)(?P<secret>[^\s/:@\"'\\]{{0,100}}:(?=\S{{0,300}}@){_CHARACTER}{{1,300}})@",
    rf"://(?P<secret>[^\s/:@\"'\\[]{{0,100}}:(?![0-9]{{1,5}}[/?#])(?=\S{{0,300}}@){_CHARACTER}{{1,300}})@",
    r"://(?!git@)(?P<secret>[^\s/:@\"'\\]{1,300})@",
)
_LOGIN_FLAG = r"""[ "'](?:-[a-zA-Z]{0,4}[uU]|--(?:proxy-)?user|--auth)(?:[ =]|\\{0,8}["'], ?)? {0,8}"""
_ASKS_WITH_P = rf"(?:sshpass|mongo[a-z]{{0,8}}|(?:docker|podman|az|oc|registry) login){_SAME_COMMAND} -p ?"
IN_COMMANDS = _patterns(
    rf"{_LOGIN_FLAG}(?P<quote>{_QUOTE})[\w.@+-]{{1,100}}:(?P<secret>.{{1,300}}?)(?<!\\)(?P=quote)",
    rf"{_LOGIN_FLAG}[\w.@+-]{{1,100}}:(?![0-9]{{1,5}}\s|//)(?P<secret>{_BARE})",
    *_then_a_value(rf"(?:(?:mysql[a-z]{{0,8}}|mariadb){_SAME_COMMAND} -p|redis-cli{_SAME_COMMAND} -a |{_ASKS_WITH_P})"),
    rf"(?i:identified by) {_QUOTED}",
    rf"""(?:[Cc]ookies?|COOKIES?| -b)(?:{_QUOTE})?[ :=]{{1,20}}(?:{_QUOTE})?(?P<secret>{_COOKIE}(?:; ?{_COOKIE})*+)""",
)

# The end of a name. Those in the group `sure` hardly ever name anything but a secret; `key` and `token` often do.
NAME = re.compile(
    r"(?i)(?=[acdkprst密])"  # lets the search skip most characters
    r"(?:(?P<sure>(?:pass(?:word|wd|phrase|code)|secret)(?:[0-9]{1,2}|[_-]?(?:key(?:_base)?|value|prod|dev|hash))?"
    r"|(?:(?<![a-z])|require|ssh|db|pg|store|key)pass|(?<!old)pwd|(?:api|access|private|account)[_ -]?key"
    r"|(?:access|auth|refresh|api)[_ -]?token|authorization|密码|密钥)"
    r"|key|token|credentials?|cookie|(?<![a-z])(?:auth|sig)|signature|account[-_]id|session[-_]?id(?==))"
)
_OPERATOR = r"(?>: ?(?:str|string|String) ?=|:=|=>|\?=|={1,3}|:(?!:)|：)"
_ASSIGN = rf"(?:{_QUOTE})?\]?{_SPACE}{{0,80}}+{_OPERATOR}{_SPACE}{{0,80}}+"
_SCHEME = r"(?:(?i:bearer|basic|token|api-?key|bot) )?"
QUOTED_VALUES = _patterns(
    _ASSIGN + _QUOTED,
    r">(?P<secret>[^<>\n]{1,300})</",  # XML
)
BARE_VALUE = re.compile(rf"{_ASSIGN}(?:{_QUOTE})?{_SCHEME}(?P<secret>{_BARE})")
REST_OF_LINE = re.compile(rf"(?::| +=) +{_SCHEME}(?P<secret>{_LINE})")
# In YAML, the value can follow on indented lines, unless those are a mapping of their own.
NEXT_LINES = re.compile(
    rf"(?:{_QUOTE})?: {{0,80}}(?:[|>][+-]? *)?{_NEWLINE}(?P<indent> {{1,80}}+)"
    rf"(?:- )?+(?![\w-]{{1,80}}:(?:\s|\\|$))(?:{_QUOTE})?"
    rf"(?P<secret>{_LINE}(?:{_NEWLINE}(?P=indent)(?![\w-]{{1,80}}:\s){_LINE})*+)"
)
# A name and a value in fields of their own, as in a Kubernetes `env`, or as two arguments.
PAIRED_VALUES = _patterns(
    *_then_a_value(rf"(?:{_QUOTE})?,?(?:{_NEWLINE})? {{0,80}}(?:{_QUOTE})?[Vv]alue(?:{_QUOTE})? ?[:=] ?"),
    rf"{_QUOTE}, ?{_QUOTED}",
)
SPACED_VALUES = _patterns(*_then_a_value(r"(?: (?:is|was|to):?)? {1,80}(?!-)"))

START_OF_NAME = re.compile(r"[\w.-]{0,60}\Z", re.A)
STARTS_ITS_LINE = re.compile(r"""(?:\A|\n|\\n|: ?")[ \t+-]{0,80}\Z""")
IN_A_STATEMENT = re.compile(r"\b(?:if|elif|for|while|with|def|class|except|case) [^\n\\]{0,80}\Z")
# What stands for a secret that is kept elsewhere.
REFERENCE = re.compile(
    r"\[redacted|withheld\Z|\$(?:[A-Z_]+[0-9]?\Z|\{[\w{]|\(\w+ )|\{\{|\{[\w.]*\}\Z|<(?:[\w -]+>|your|YOUR)\Z"
    r"|%\(\w+\)s|[*.x]+\Z"
    r"|(?i:true|false|none|null|undefined|required|optional|string|bytes|lambda|await|(?:basic|bearer) (?:%s)?)\Z"
)
CODE = re.compile(
    r"(?:self|this|cls|os|process|args|opts|options|config|settings|env|req|request)\.[A-Za-z_][\w.]*\)*\Z"
    r"|[A-Za-z_.]+(?:\((?:\)|[\w.]+\)|[\"']|[a-z_.]*\Z)|\[(?:\Z|[\"']|[\w:]+\]))|[a-z]\w*\.[a-z]\w*\("
    r"|(?:str|int|bool|None)\b"
)
IDENTIFIER = re.compile(r"[A-Za-z_.]+\)*")
CONSTANT = re.compile(r"[A-Z_]+|--[a-z-]+")  # the next in a list of names
PATH = re.compile(r"[~.]{0,2}(?:/[a-z_.][\w.-]{0,20})+/?")
LETTER_AND_DIGIT = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])")


def find_secrets(text: str) -> list[Span]:
    """In no order. They may overlap."""
    shaped = (found.span("secret") for pattern in (*BY_SHAPE, *IN_COMMANDS) for found in pattern.finditer(text))
    return [
        (start, end)
        for start, end in (*shaped, *_named_values(text))
        if end - start >= SHORTEST_SECRET and not REFERENCE.match(text[start:end])
    ]


def _named_values(text: str) -> Iterator[Span]:
    position = 0
    while name := NAME.search(text, position):
        span = _value_after(name, text)
        position = span[1] if span else name.end()
        if span:
            yield span


def _value_after(name: re.Match[str], text: str) -> Span | None:
    if text[name.end() : name.end() + 1].isalnum():
        return None
    before = text[max(0, name.start() - 160) : name.start()]
    whole_name = next(START_OF_NAME.finditer(before))[0] + name[0]
    is_flag, is_constant = whole_name.startswith("-"), name[0].isupper()
    is_sure = bool(name["sure"]) or is_constant or is_flag

    if found := _first(QUOTED_VALUES, text, name.end()):
        return found.span("secret") if is_sure or not _is_a_short_word(found["secret"]) else None
    if (found := NEXT_LINES.match(text, name.end())) and not IN_A_STATEMENT.search(before):
        return found.span("secret") if is_sure or LETTER_AND_DIGIT.match(found["secret"]) else None
    if found := BARE_VALUE.match(text, name.end()):
        value = found["secret"].rstrip(",;")
        if _is_code(value, whole_name, is_spaced=found[0][0] == " " or found[0][1] == " ", is_sure=is_sure):
            return None
        # In a config file the value runs to the end of the line, and a passphrase has spaces.
        is_setting = is_sure and STARTS_ITS_LINE.search(before.removesuffix(whole_name.removesuffix(name[0])))
        line = REST_OF_LINE.match(text, name.end()) if is_setting and not REFERENCE.match(value) else None
        return line.span("secret") if line else (found.start("secret"), found.start("secret") + len(value))
    if (is_constant or is_flag) and (found := _first(PAIRED_VALUES, text, name.end())):
        return None if CONSTANT.fullmatch(found["secret"]) else found.span("secret")
    if is_sure and (found := _first(SPACED_VALUES, text, name.end())):
        # Without an equals sign it may well be a sentence, so the value must look like one.
        is_value = is_flag or "quote" in found.groupdict() or LETTER_AND_DIGIT.match(found["secret"])
        return found.span("secret") if is_value and not PATH.fullmatch(found["secret"]) else None
    return None


def _first(patterns: list[re.Pattern[str]], text: str, position: int) -> re.Match[str] | None:
    return next((found for pattern in patterns if (found := pattern.match(text, position))), None)


def _is_a_short_word(value: str) -> bool:
    return len(value) < 8 and value.isalpha()


def _is_code(value: str, name: str, *, is_spaced: bool, is_sure: bool) -> bool:
    """Whether an unquoted value is an expression or a path, as in `token = next_token`, and not the secret itself."""
    if CODE.match(value) or PATH.fullmatch(value) or name.lower().endswith(value.lower().rstrip(")")):
        return True
    return not is_sure and (len(value) < 6 or (is_spaced and IDENTIFIER.fullmatch(value) is not None))
