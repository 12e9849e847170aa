"""Format version 1 of the store. Released stores hold this for good: docs/research.md describes it."""

FORMAT_VERSION = 1
APPLICATION_ID = 0x74746170  # "ttap"
PAGE_BYTES = 2048

# Only release 0.1 fills this search index, and its proxies cannot record without it.
WORDS = "CREATE VIRTUAL TABLE words USING fts5 (text, content='', detail=none, columnsize=0, tokenize=ascii)"

# AUTOINCREMENT wherever a reader caches by key: a key must not come back after a prune.
TABLES = (
    """CREATE TABLE sessions (
        key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, started_at REAL NOT NULL, updated_at REAL NOT NULL,
        mode TEXT NOT NULL, origin TEXT NOT NULL, redacted INTEGER NOT NULL, model TEXT NOT NULL, title TEXT NOT NULL
    )""",
    "CREATE INDEX sessions_by_time ON sessions (updated_at)",
    """CREATE TABLE threads (
        key INTEGER PRIMARY KEY, session INTEGER NOT NULL, id TEXT NOT NULL, parent TEXT NOT NULL,
        latest INTEGER, exchanges INTEGER NOT NULL DEFAULT 0, model_calls INTEGER NOT NULL DEFAULT 0,
        input_tokens INTEGER NOT NULL DEFAULT 0, cached_tokens INTEGER NOT NULL DEFAULT 0,
        output_tokens INTEGER NOT NULL DEFAULT 0, UNIQUE (session, id)
    )""",
    """CREATE TABLE exchanges (
        key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, session INTEGER NOT NULL,
        thread INTEGER NOT NULL, landmark INTEGER NOT NULL, started_at REAL NOT NULL, model TEXT NOT NULL,
        request_kind TEXT NOT NULL, transport TEXT NOT NULL, local INTEGER NOT NULL, rewritten INTEGER NOT NULL,
        status INTEGER, duration_ms INTEGER, cut_short TEXT NOT NULL, items INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL, cached_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL
    )""",
    "CREATE INDEX exchanges_by_session ON exchanges (session)",
    """CREATE TABLE records (
        exchange INTEGER PRIMARY KEY, base INTEGER, head_bytes INTEGER NOT NULL, data BLOB NOT NULL
    )""",
    """CREATE TABLE links (
        key INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB NOT NULL UNIQUE, session INTEGER NOT NULL,
        parent INTEGER, items TEXT NOT NULL
    )""",
    "CREATE TABLE parts (key INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB NOT NULL UNIQUE, data BLOB NOT NULL)",
    """CREATE TABLE sightings (
        part INTEGER NOT NULL, session INTEGER NOT NULL, exchange INTEGER NOT NULL, PRIMARY KEY (part, session)
    ) WITHOUT ROWID""",
    WORDS,
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)

# The zstd dictionary: most items are too short to compress on their own. One changed byte makes old stores unreadable.
PRIMER = (
    b'{"type":"additional_tools","id":"at_","role":"developer","tools":[{"type":"namespace","name":"collaboration",'
    b'"description":"","strict":false,"parameters":{"type":"object","properties":{"type":"string"},"required":['
    b'"additionalProperties":false}{"type":"agent_message","id":"amsg_","author":"/root","recipient":"/root/",'
    b'"content":[{"type":"input_text","text":"Message Type: FINAL_ANSWER\\nTask name: /root\\nSender: /root/\\nPayload:'
    b'\\n"},{"type":"encrypted_content","encrypted_content":"gAAAAAB<subagent_notification>\\n{\\"agent_path\\":\\"'
    b'\\",\\"status\\":{\\"completed\\":\\"\\"}}\\n</subagent_notification>'
    b'[{"type":"function_call","id":"fc_","status":"completed","name":"spawn_agent","namespace":"multi_agent_v1",'
    b'"arguments":"{\\"task_name\\":\\"\\",\\"message\\":\\"{\\"cmd\\":\\"","call_id":"call_tt_"},[[["arguments"],'
    b'[{"type":"function_call_output","id":"fco_","call_id":"call_","output":null},[[["output"],'
    b'"internal_chat_message_metadata_passthrough":{"turn_id":"","create_time":,"content_item_kinds":["user.text"],'
    b'"content_item_metadata":[{"provenance":{"type":"'
    b'[{"type":"reasoning","id":"rs_","summary":[{"type":"summary_text","text":"}],"summary":[],"content":null,'
    b'"encrypted_content":null},[[["encrypted_content"],'
    b'[{"type":"custom_tool_call","id":"ctc_","status":"completed","call_id":"call_","name":"exec","input":null},'
    b'[[["input"],"input":"const text(await tools.exec_command({cmd: await tools.multi_agent_v1__wait_agent({targets: ['
    b'[{"type":"custom_tool_call_output","id":"ctco_","call_id":"call_","output":[{"type":"input_text","text":'
    b'"Script completed\\nWall time 0.0 seconds\\nOutput:\\n"},{"type":"input_text","text":null}]},'
    b'[[["output",1,"text"],'
    b'[{"type":"message","id":"msg_","status":"completed","role":"assistant","content":[{"type":"output_text","text":'
    b'"","annotations":[],"logprobs":[]}],"phase":"final_answer"},[]]'
    b'[{"type":"message","id":"msg_","role":"user","content":[{"type":"input_text","text":null}]},'
    b'[[["content",0,"text"],"}]},[]]'
)
