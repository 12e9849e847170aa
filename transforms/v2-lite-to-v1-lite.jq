# Removes the `collaboration` namespace from a Lite request, and with it every `encrypted` marker.
#
# That is enough for one replayed request: the model then looks for the V1 tools inside `exec`.
# A live session needs the proxy's whole translation.
#
# input: request
#
#   jq -f v2-lite-to-v1-lite.jq request.json

def is_collaboration: type == "object" and .type == "namespace" and .name == "collaboration";

(.input | arrays | .[] | objects | select(.type == "additional_tools") | .tools | arrays)
  |= map(select(is_collaboration | not))
