"""The scripted Responses server."""

from threadtap.lab.server.responder import Responder, ScriptedServer, answer_without_model, scripted_server

__all__ = ["Responder", "ScriptedServer", "answer_without_model", "scripted_server"]
