# A reply's id, status, event counts and tool calls, with no ciphertext.
#
# input: reply
#
# Takes a list of events, or the text of a stream, with or without its HTTP headers:
#
#   jq -Rs -f summarize-responses-sse.jq resp1.txt

def events:
  if type == "string" then split("\n")[] | ltrimstr("\ufeff") | select(startswith("data:")) | .[5:] | fromjson?
  else .[] end
  | objects;

def sealed: "[token of \(length) characters]";

# Fernet tokens, those of other backends, and any other long unbroken run.
def masked_text:
  gsub("(?<token>gAAAAA[A-Za-z0-9_=-]{8,}|\\bpv_[A-Za-z0-9_+/=.:~-]{8,}|[A-Za-z0-9_+=-]{65,})"; .token | sealed);

def masked:
  walk(if type == "string" then masked_text elif type == "object" then with_entries(.key |= masked_text) else . end);

# An encrypted argument is a token as a whole, whatever its format.
def call_arguments:
  if type == "string" then . as $text | try fromjson catch $text else . end
  | if type == "object" and (.message | type == "string" and test("\\A[A-Za-z0-9_+/=.:~-]{40,}\\z"))
    then .message |= sealed else . end;

def call:
  {type, namespace, name, call_id, arguments: (.arguments | call_arguments), input}
  | with_entries(select(.value != null));

[events] as $events
| ([$events[].response | objects] | last // {}) as $response
| [$events[] | select(.type == "response.output_item.done") | .item] as $done
| {
    response_id: $response.id,
    status: $response.status,
    event_counts: (reduce ($events[].type | tostring) as $type ({}; .[$type] += 1)),
    tool_calls: [
      (if $done == [] then $response.output | arrays else $done end)[]
      | objects | select(.type | tostring | endswith("_call")) | call
    ]
  }
| masked
