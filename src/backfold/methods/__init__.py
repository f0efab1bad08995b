"""One file per method: its settings, how it trains and how it proposes."""

from backfold.errors import choose
from backfold.methods.cinn import CINN
from backfold.methods.cvae import CVAE
from backfold.methods.ga import GA
from backfold.methods.inn import INN
from backfold.methods.mdn import MDN
from backfold.methods.method import Method
from backfold.methods.mmn import MMN
from backfold.methods.na import NA
from backfold.methods.tandem import Tandem

METHODS: dict[str, type[Method]] = {method.name: method for method in (MMN, Tandem, NA, GA, INN, CINN, MDN, CVAE)}


def as_method(method: str | Method) -> Method:
    """Settings as they are, or the default settings of a name."""
    if isinstance(method, Method):
        return method
    return choose(METHODS, method.lower() if isinstance(method, str) else method, "method")()
