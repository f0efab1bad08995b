"""Why a requirement gets its verdict."""

from enum import IntEnum


class Reason(IntEnum):
    """From the best to the worst."""

    MET = 0
    RUN = 1
    SIMULATED = 2
    NEAR_LIMIT = 3
    EDGE = 4
    UNRESOLVED = 5
    UNREFINED = 6
    ROUGH = 7
    VOID = 8
    JUMP = 9
    FAILURES = 10
    FAILED_FIT = 11
    MISSED = 12
    SIMULATED_MISS = 13
    SIMULATOR_FAILED = 14
    UNDEFINED = 15

    @property
    def verdict(self) -> str:
        return "yes" if self < Reason.NEAR_LIMIT else "unsure" if self < Reason.MISSED else "no"


EXPLANATIONS = {
    Reason.MET: "it is met, with the model's error allowed for",
    Reason.RUN: "one of the runs shows it",
    Reason.SIMULATED: "the simulator shows it",
    Reason.NEAR_LIMIT: "it is too near the limit for the model to tell",
    Reason.EDGE: "it is too near the limit of what can be made for the model to tell",
    Reason.UNRESOLVED: "the model is too rough to tell a hit from a near miss",
    Reason.UNREFINED: "one pass stopped short of it; refine the design",
    Reason.VOID: "there are too few runs here",
    Reason.JUMP: "the output jumps near this design",
    Reason.FAILURES: "runs failed nearby",
    Reason.ROUGH: "the fit is poor here",
    Reason.FAILED_FIT: "the fit failed",
    Reason.UNDEFINED: "the formula has no value for this design",
    Reason.MISSED: "it is missed by more than the model's error",
    Reason.SIMULATED_MISS: "the simulator shows a miss",
    Reason.SIMULATOR_FAILED: "the simulator failed on this design",
}
