"""An agent's questions to its group. The answers are its proof, and their absence is the first sign of a death."""

from collections.abc import Iterable, Sequence

from fencing.api.agent_lease import half
from fencing.api.witness import Answer, Ask, Send, Sighting

NEVER = float("-inf")
PLEDGE_SECONDS = 600.0
_TRIES = 3
_RETRY_AFTER = 0.1
_PROMPT_REPORTS = 10
_LATER_REPORT_EVERY = 5


class _Member:
    def __init__(self) -> None:
        self.asked = NEVER
        self.unanswered = 0
        self.answered = NEVER  # this and `vouched` are the times at which the questions were sent
        self.vouched = NEVER
        self.pledged_until = NEVER
        self.missing = False
        self.boot_id = ""
        self.api_lost_for = 0.0
        self.troubled_rounds = 0


class Asker:
    def __init__(self, boot_id: str, now: float) -> None:
        self._boot_id = boot_id
        self._started = now
        self._members: dict[str, _Member] = {}
        self._round_at = now
        self._awaited: set[str] = set()
        self._retry_at = now
        self._period = 1.0
        self.lease_uid = ""
        self.unguarded = False

    def configure(self, names: Iterable[str], period: float, now: float) -> None:
        members = {name: self._members.get(name) or _Member() for name in sorted(names)}
        if members.keys() - self._members.keys():
            self._round_at = now
        self._members, self._period = members, period
        self._awaited &= members.keys()

    def ask_again(self, now: float) -> None:
        self._round_at = now

    @property
    def wake_at(self) -> float:
        if not self._members:
            return float("inf")
        return min(self._round_at, self._retry_at) if self._awaited else self._round_at

    def tick(self, now: float) -> tuple[list[Send], list[str]]:
        """The questions that are due, and the members that the controller should hear about."""
        due: list[str] = []
        troubled: list[str] = []
        if now >= self._round_at:
            self._round_at = now + self._period
            due = list(self._members)
            troubled = [name for name, member in self._members.items() if self._is_news(member)]
        elif self._awaited and now >= self._retry_at:
            due = sorted(self._awaited)
        questions = []
        for name in due:
            member = self._members[name]
            if now <= member.asked:
                continue
            if member.unanswered >= _TRIES and not member.missing:
                member.missing, member.troubled_rounds = True, 0
                self._awaited.discard(name)
                if member.boot_id:
                    troubled.append(name)
            if not member.missing:
                self._awaited.add(name)
            member.asked = now
            member.unanswered += 1
            pledged = member.pledged_until != NEVER
            question = Ask(self.lease_uid, self._boot_id, now, pledged, self.unguarded, suspendable=True)
            questions.append(Send(name, question))
        if due:
            self._retry_at = now + min(_RETRY_AFTER, self._period / 4)
        return questions, troubled

    @staticmethod
    def _is_news(member: _Member) -> bool:
        if not (member.boot_id and (member.missing or member.api_lost_for)):
            member.troubled_rounds = 0
            return False
        member.troubled_rounds += 1
        return member.troubled_rounds <= _PROMPT_REPORTS or member.troubled_rounds % _LATER_REPORT_EVERY == 0

    def take(self, now: float, name: str, answer: Answer) -> bool:
        """Take in an answer, if it is new and to a question of ours."""
        member, question = self._members.get(name), answer.question
        if member is None or question.boot_id != self._boot_id or not self._started <= question.sent <= member.asked:
            return False
        about_us = question.lease_uid == self.lease_uid and answer.revocation is None
        # A pledge counts only in answer to the newest question, so each later one says truly whether we hold it.
        pledged = answer.pledged and about_us and question.sent == member.asked
        if question.sent < member.answered or (question.sent == member.answered and not pledged):
            return False
        if pledged:
            member.pledged_until = question.sent + PLEDGE_SECONDS
        elif member.pledged_until != NEVER:
            member.pledged_until = NEVER
            self.ask_again(now)
        if about_us:
            member.vouched = question.sent
        member.answered, member.unanswered, member.missing = question.sent, 0, False
        member.boot_id, member.api_lost_for = answer.boot_id, answer.api_lost_for
        self._awaited.discard(name)
        return True

    def proof(self, witnesses: Sequence[str], refused_at: float = NEVER) -> float:
        """The latest time since which half of these have vouched. Pledges count up to the API's latest refusal."""
        times = [
            max(member.vouched, min(member.pledged_until, refused_at))
            for name in witnesses
            if (member := self._members.get(name))
        ]
        needed = half(len(witnesses))
        return sorted(times)[-needed] if 0 < needed <= len(times) else NEVER

    def answering(self, witnesses: Sequence[str]) -> int:
        return sum(1 for name in witnesses if (one := self._members.get(name)) and one.boot_id and not one.missing)

    def sighting(self, name: str, now: float) -> Sighting | None:
        member = self._members.get(name)
        if member is None:
            return None
        heard_ago = now - member.answered if member.boot_id else None
        return Sighting(name, member.boot_id, heard_ago, member.missing, member.api_lost_for)
