/* The fence by watchdog, for spin. It checks one thing: when the controller's deadline comes, the machine has reset.
 *
 * One agent, four witnesses, the Lease, the watchdog and the controller. Time is in ticks, and every timer counts down.
 * Any message may be late or lost, in either direction, which covers partitions of every shape. The agent may stall at
 * any point, crash, restart, disarm and change its witnesses. Witnesses may restart, and the leader may be replaced.
 * The controller may suspend the Lease at any time, or never, as with an agent of release 1.
 * An uninstall, and clocks that drift, are left to the deterministic simulation.
 *
 * Each -D flag below takes one rule out, and spin must then find a release of a machine that still runs.
 */

#define ISOLATION 1
#define TIMEOUT 1       /* as the Lease names it */
#define MARGIN 1

/* The agent may still act at the very instant at which a time runs out, so its timers last one tick more. */
#define FRESH (ISOLATION + 1)

#ifdef TWO_TIMEOUTS
#define WAIT (ISOLATION + 2 * TIMEOUT + MARGIN)
#else
#define WAIT (ISOLATION + 3 * TIMEOUT + MARGIN)
#endif

#ifdef SECOND_EXPIRY_UNREPORTED
#define TIME_TO_RESET (2 * TIMEOUT + 1)
#else
#define TIME_TO_RESET (TIMEOUT + 1)
#endif

/* Sets of witnesses are bit masks. Half of three, rounded up, is two; so is the number of acknowledgements needed. */
#define OLD 7
#define NEW 14
#define COUNT(set) (((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1) + ((set) >> 3 & 1))
#define HALF(list, set) (COUNT((list) & (set)) >= 2)

#ifdef ONE_ACKNOWLEDGEMENT_SHORT
#define ENOUGH (COUNT(list & acks) >= 1)
#else
#define ENOUGH (!HALF(list, ~acks))
#endif

#ifdef OLD_LIST_ALONE
#define VOUCHED HALF(known, answers)
#else
#define VOUCHED (HALF(known, answers) && (!proposed || HALF(NEW, answers)))
#endif

#ifdef PROOF_FROM_ANSWER
#define WORTH FRESH
#else
#define WORTH question
#endif

#ifdef SUSPENDED_READ_COUNTS
#define READ_COUNTS (!revoked)
#else
#define READ_COUNTS (!revoked && !suspended)
#endif

#ifdef LIFT_UNNOTICED
#define LIFT suspended = false
#else
#define LIFT suspended = false; timed = 0; deadline = 0
#endif

#ifdef SUSPENSION_TIME_IGNORED
#define FROM_SUSPENSION 0
#else
#define FROM_SUSPENSION WAIT
#endif

/* The Lease */
bool armed = true, revoked, suspended;
byte list = OLD;

/* The agent. `known` and `proposed` are on its disk. */
byte proof, question;   /* the ticks that are left of its proof, and of what its open question could prove */
byte answers;           /* the witnesses that have said "not revoked" to that question */
bool read_clear;        /* the API server has, to a read sent with it */
byte known = OLD;
bool proposed, writing; /* it has sent the new list; that write may still land */
bool open = true, checked;

/* The watchdog */
bool running = true, reset;
byte countdown = TIME_TO_RESET;

/* The witnesses and the controller */
byte stored, acks, deadline;
bool waiting, released;

/* During a suspension, the witnesses whose acknowledgements the controller will go by. They are guessed at its start,
 * so that one timer, `deadline`, stands for the ages of their last vouches and for that of the suspension. The second
 * and the third witness are alike, so three pairs cover all. With no suspension, the whole wait follows any set. */
byte timed;

inline any_witness() {
    if :: one = 1 :: one = 2 :: one = 4 :: one = 8 fi
}

active proctype world() {
    byte one;
end:
    do
    :: atomic { !released && (!waiting || deadline > 0) ->
        proof = (proof > 0 -> proof - 1 : 0);
        question = (question > 0 -> question - 1 : 0);
        deadline = (deadline > 0 -> deadline - 1 : 0);
        if
        :: running && countdown == 1 -> reset = true; running = false; open = false; checked = false; proof = 0
        :: running && countdown > 1 -> countdown--
        :: else
        fi }

    /* The agent asks, and takes in what comes back. */
    :: atomic { !reset -> question = FRESH; answers = 0; read_clear = false }
    :: atomic { !reset && question > 0 -> any_witness(); answers = answers | (one & ~stored);
#ifndef LAST_VOUCH_IGNORED
        deadline = (!waiting && (one & timed & ~stored) -> WAIT : deadline);
#endif
        one = 0 }
    :: atomic { !reset && question > 0 && READ_COUNTS -> read_clear = true }
    :: atomic { !reset && (read_clear || VOUCHED) && WORTH > proof -> proof = WORTH; answers = 0; read_clear = false }

    /* It may stall between looking at its proof and feeding. */
    :: atomic { open && proof > 0 -> checked = true }
    :: atomic { open && checked -> checked = false; countdown = TIME_TO_RESET }

    /* A crash closes the device, which feeds it. So does opening it again. */
    :: atomic { open && running ->
        open = false; checked = false; countdown = TIME_TO_RESET; proof = 0; question = 0; answers = 0; read_clear = false }
#ifdef OPEN_WITHOUT_PROOF
    :: atomic { !open && running -> open = true; checked = true }
#else
    :: atomic { !open && running && proof > 0 -> open = true; checked = true }
#endif

    /* Its writes are compare-and-swaps, so none lands after the revocation. */
    :: atomic { suspended && !revoked -> LIFT }    /* a lift by either side, whose answer may be lost */
    :: atomic { !reset && !proposed && known == OLD -> proposed = true; writing = true }
    :: atomic { writing && revoked -> writing = false }
#ifdef SUSPENSION_OUTLIVES_REPORT
    :: atomic { writing && !revoked -> writing = false; list = NEW }
#else
    :: atomic { writing && !revoked -> writing = false; list = NEW; LIFT }
#endif
    :: atomic { !reset && proposed && !writing && !revoked -> known = list; proposed = false }
    :: atomic { open && armed && !revoked -> armed = false }
#ifdef DISARM_BEFORE_RECORDING
    :: atomic { open -> open = false; checked = false; running = false }
#else
    :: atomic { open && !armed -> open = false; checked = false; running = false }
#endif

    /* A witness stores the revocation, and only then acknowledges it. */
    :: atomic { revoked -> any_witness(); stored = stored | one; one = 0 }
    :: atomic { revoked && !waiting -> any_witness(); acks = acks | (one & stored & (timed -> timed : 15)); one = 0 }
#ifdef WITNESS_FORGETS
    :: atomic { stored -> any_witness(); stored = stored & ~one; one = 0 }
#endif

    /* The controller, and its successor. */
    :: atomic { armed && !revoked && !suspended ->
        suspended = true; deadline = FROM_SUSPENSION;
        if :: timed = 3 :: timed = 6 :: timed = 10 fi }
    :: atomic { armed && !revoked -> revoked = true }
    :: atomic { revoked && !waiting && ENOUGH -> waiting = true;
#ifdef NEVER_OVERLAPS
        assert(!(timed && deadline == 0));
#endif
        deadline = (timed -> deadline : WAIT); acks = 0 }
    :: atomic { !released && (waiting || acks) -> waiting = false; deadline = (timed -> deadline : 0); acks = 0 }
    :: atomic { waiting && deadline == 0 && !released ->
#ifdef NEVER_RELEASES
        assert(false);
#endif
        released = true; assert(reset) }
    od
}
