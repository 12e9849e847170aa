# Drops the fields by which a server recognises a request that it has already answered.
#
# input: request
#
#   jq -f fresh-request.jq request.json

del(.prompt_cache_key, .client_metadata)
