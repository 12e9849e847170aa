"""The life of one child, as a table of states and events.

V1 gives a script a child's *status*. V2 gives only *mail*, one piece at the end of each of the child's turns, and
mail is not a status, for two reasons.

1. A message that reaches a child during its last model call does not join that turn, as it does on V1. V2 ends the
   turn, mails the old answer, and starts another turn for the message. So once a busy child has been sent a message,
   any mail from it may be stale, and nothing in the mail says so.
2. An error is mailed as text that starts with certain words, and an answer can start with the same words.

In both cases the child goes to IN_DOUBT, where neither a script nor the model is shown the mail, and the bridge asks
Codex for a listing. All other mail is believed at once, so that the usual spawn and wait costs no extra step.
"""

from enum import Enum


class State(Enum):
    UNKNOWN = "unknown"  # the history does not show its spawn
    WORKING = "working"  # on one message, so its next mail is the answer
    FOLLOWED_UP = "followed up"  # working, and may mail a stale answer first
    IN_DOUBT = "in doubt"  # it has sent mail that a listing must confirm
    UNSURE = "unsure"  # it was working, but Codex may have been restarted since
    FINISHED = "finished"  # with an answer or an error
    IDLE = "idle"  # interrupted or resumed, and waiting for a message
    CLOSED = "closed"  # V2 has no such state: it is interrupted there, and the bridge refuses to use it
    UNLOADED = "unloaded"  # Codex does not list it


class ChildEvent(Enum):
    SPAWNED = "spawned"
    SENT = "sent"
    MAIL = "mail"
    MAIL_LIKE_ERROR = "mail like an error"
    LISTED_WORKING = "listed: working"
    LISTED_FINISHED = "listed: finished"
    LISTED_IDLE = "listed: idle"
    NOT_LISTED = "not listed"
    INTERRUPTED = "interrupted"
    CLOSED = "closed"
    RESUMED = "resumed"
    NEW_PROMPT = "new prompt"
    COMPACTED = "compacted"


# An event that a state's row lacks changes nothing, and its news is dropped: a closed child's mail, for instance.
TRANSITIONS: dict[State, dict[ChildEvent, State]] = {
    State.UNKNOWN: {
        ChildEvent.SPAWNED: State.WORKING,
        ChildEvent.SENT: State.FOLLOWED_UP,
        # The model's own V2 calls make such children, in a thread that began without the bridge.
        ChildEvent.MAIL: State.FINISHED,
        ChildEvent.MAIL_LIKE_ERROR: State.FINISHED,
        ChildEvent.LISTED_WORKING: State.FOLLOWED_UP,
        ChildEvent.LISTED_FINISHED: State.FINISHED,
        ChildEvent.LISTED_IDLE: State.IDLE,
        ChildEvent.NOT_LISTED: State.UNLOADED,
        ChildEvent.CLOSED: State.CLOSED,
    },
    State.WORKING: {
        ChildEvent.SENT: State.FOLLOWED_UP,
        ChildEvent.MAIL: State.FINISHED,
        ChildEvent.MAIL_LIKE_ERROR: State.IN_DOUBT,
        ChildEvent.LISTED_FINISHED: State.FINISHED,
        ChildEvent.LISTED_IDLE: State.IDLE,
        ChildEvent.NOT_LISTED: State.UNLOADED,
        ChildEvent.INTERRUPTED: State.IDLE,
        ChildEvent.CLOSED: State.CLOSED,
        ChildEvent.NEW_PROMPT: State.UNSURE,
        ChildEvent.COMPACTED: State.UNSURE,
    },
    State.FOLLOWED_UP: {
        ChildEvent.MAIL: State.IN_DOUBT,
        ChildEvent.MAIL_LIKE_ERROR: State.IN_DOUBT,
        ChildEvent.LISTED_FINISHED: State.FINISHED,
        ChildEvent.LISTED_IDLE: State.IDLE,
        ChildEvent.NOT_LISTED: State.UNLOADED,
        ChildEvent.INTERRUPTED: State.IDLE,
        ChildEvent.CLOSED: State.CLOSED,
        ChildEvent.NEW_PROMPT: State.UNSURE,
        ChildEvent.COMPACTED: State.UNSURE,
    },
    State.IN_DOUBT: {
        ChildEvent.SENT: State.FOLLOWED_UP,
        ChildEvent.MAIL: State.IN_DOUBT,
        ChildEvent.MAIL_LIKE_ERROR: State.IN_DOUBT,
        ChildEvent.LISTED_WORKING: State.FOLLOWED_UP,
        ChildEvent.LISTED_FINISHED: State.FINISHED,
        ChildEvent.LISTED_IDLE: State.IDLE,
        # Codex unloads only children that have nothing left to do, so the mail stands.
        ChildEvent.NOT_LISTED: State.FINISHED,
        ChildEvent.INTERRUPTED: State.IDLE,
        ChildEvent.CLOSED: State.CLOSED,
    },
    State.UNSURE: {
        ChildEvent.SENT: State.FOLLOWED_UP,
        ChildEvent.MAIL: State.IN_DOUBT,
        ChildEvent.MAIL_LIKE_ERROR: State.IN_DOUBT,
        ChildEvent.LISTED_WORKING: State.FOLLOWED_UP,
        ChildEvent.LISTED_FINISHED: State.FINISHED,
        ChildEvent.LISTED_IDLE: State.IDLE,
        ChildEvent.NOT_LISTED: State.UNLOADED,
        ChildEvent.INTERRUPTED: State.IDLE,
        ChildEvent.CLOSED: State.CLOSED,
    },
    State.FINISHED: {
        ChildEvent.SENT: State.WORKING,
        # The user can talk to a child directly, and a listing can overtake the mail.
        ChildEvent.MAIL: State.FINISHED,
        ChildEvent.MAIL_LIKE_ERROR: State.IN_DOUBT,
        ChildEvent.LISTED_WORKING: State.FOLLOWED_UP,
        ChildEvent.CLOSED: State.CLOSED,
    },
    State.IDLE: {
        # Mail from the turn that was interrupted may still be on its way.
        ChildEvent.SENT: State.FOLLOWED_UP,
        ChildEvent.LISTED_WORKING: State.FOLLOWED_UP,
        ChildEvent.CLOSED: State.CLOSED,
    },
    State.CLOSED: {
        ChildEvent.RESUMED: State.IDLE,
    },
    State.UNLOADED: {
        ChildEvent.SENT: State.WORKING,
        ChildEvent.MAIL: State.FINISHED,
        ChildEvent.MAIL_LIKE_ERROR: State.FINISHED,
        ChildEvent.RESUMED: State.IDLE,
    },
}
