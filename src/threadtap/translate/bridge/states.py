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


class Event(Enum):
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
TRANSITIONS: dict[State, dict[Event, State]] = {
    State.UNKNOWN: {
        Event.SPAWNED: State.WORKING,
        Event.SENT: State.FOLLOWED_UP,
        # The model's own V2 calls make such children, in a thread that began without the bridge.
        Event.MAIL: State.FINISHED,
        Event.MAIL_LIKE_ERROR: State.FINISHED,
        Event.LISTED_WORKING: State.FOLLOWED_UP,
        Event.LISTED_FINISHED: State.FINISHED,
        Event.LISTED_IDLE: State.IDLE,
        Event.NOT_LISTED: State.UNLOADED,
        Event.CLOSED: State.CLOSED,
    },
    State.WORKING: {
        Event.SENT: State.FOLLOWED_UP,
        Event.MAIL: State.FINISHED,
        Event.MAIL_LIKE_ERROR: State.IN_DOUBT,
        Event.LISTED_FINISHED: State.FINISHED,
        Event.LISTED_IDLE: State.IDLE,
        Event.NOT_LISTED: State.UNLOADED,
        Event.INTERRUPTED: State.IDLE,
        Event.CLOSED: State.CLOSED,
        Event.NEW_PROMPT: State.UNSURE,
        Event.COMPACTED: State.UNSURE,
    },
    State.FOLLOWED_UP: {
        Event.MAIL: State.IN_DOUBT,
        Event.MAIL_LIKE_ERROR: State.IN_DOUBT,
        Event.LISTED_FINISHED: State.FINISHED,
        Event.LISTED_IDLE: State.IDLE,
        Event.NOT_LISTED: State.UNLOADED,
        Event.INTERRUPTED: State.IDLE,
        Event.CLOSED: State.CLOSED,
        Event.NEW_PROMPT: State.UNSURE,
        Event.COMPACTED: State.UNSURE,
    },
    State.IN_DOUBT: {
        Event.SENT: State.FOLLOWED_UP,
        Event.MAIL: State.IN_DOUBT,
        Event.MAIL_LIKE_ERROR: State.IN_DOUBT,
        Event.LISTED_WORKING: State.FOLLOWED_UP,
        Event.LISTED_FINISHED: State.FINISHED,
        Event.LISTED_IDLE: State.IDLE,
        # Codex unloads only children that have nothing left to do, so the mail stands.
        Event.NOT_LISTED: State.FINISHED,
        Event.INTERRUPTED: State.IDLE,
        Event.CLOSED: State.CLOSED,
    },
    State.UNSURE: {
        Event.SENT: State.FOLLOWED_UP,
        Event.MAIL: State.IN_DOUBT,
        Event.MAIL_LIKE_ERROR: State.IN_DOUBT,
        Event.LISTED_WORKING: State.FOLLOWED_UP,
        Event.LISTED_FINISHED: State.FINISHED,
        Event.LISTED_IDLE: State.IDLE,
        Event.NOT_LISTED: State.UNLOADED,
        Event.INTERRUPTED: State.IDLE,
        Event.CLOSED: State.CLOSED,
    },
    State.FINISHED: {
        Event.SENT: State.WORKING,
        # The user can talk to a child directly, and a listing can overtake the mail.
        Event.MAIL: State.FINISHED,
        Event.MAIL_LIKE_ERROR: State.IN_DOUBT,
        Event.LISTED_WORKING: State.FOLLOWED_UP,
        Event.CLOSED: State.CLOSED,
    },
    State.IDLE: {
        # Mail from the turn that was interrupted may still be on its way.
        Event.SENT: State.FOLLOWED_UP,
        Event.LISTED_WORKING: State.FOLLOWED_UP,
        Event.CLOSED: State.CLOSED,
    },
    State.CLOSED: {
        Event.RESUMED: State.IDLE,
    },
    State.UNLOADED: {
        Event.SENT: State.WORKING,
        Event.MAIL: State.FINISHED,
        Event.MAIL_LIKE_ERROR: State.FINISHED,
        Event.RESUMED: State.IDLE,
    },
}
