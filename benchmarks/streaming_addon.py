"""All that bare mitmdump gets: without it, a reply would be held to its end."""


def responseheaders(flow):
    flow.response.stream = flow.response.status_code != 101
