"""The scripted Responses server and the experiments that use it."""
