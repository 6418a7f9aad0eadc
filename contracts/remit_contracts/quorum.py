"""Who has approved a proposal, and who still must."""

from remit_contracts.values import Count, Name, Open, Remark, Timestamp


class Given(Open):
    approver: Name
    expires_at: Timestamp


class Shortfall(Open):
    """How many `more` people a rule wants: from `among`, or else any, but none of `besides`."""

    rule: Remark
    more: Count
    among: tuple[Name, ...] | None = None
    besides: tuple[Name, ...] = ()

    def __str__(self) -> str:
        if self.among is None:
            others = f" other than {' or '.join(self.besides)}" if self.besides else ""
            who = f"{self.more} approver{'s' * (self.more > 1)}{others}"
        elif self.more == len(self.among):
            who = " and ".join(self.among)
        else:
            who = f"{self.more} of {', '.join(self.among) or 'nobody'}"
        return f"{who} ({self.rule})"


class Quorum(Open):
    """The highest `version` is the latest."""

    version: Count = 0
    given: tuple[Given, ...] = ()
    wanted: tuple[Shortfall, ...] = ()

    def __str__(self) -> str:
        names = " and ".join(each.approver for each in self.given)
        wanted = "; ".join(map(str, self.wanted)) or "an approver"
        return f"Approved by {names}. Still needs {wanted}." if names else f"Needs {wanted}."
