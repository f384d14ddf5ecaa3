from cards.models import Card
from cards.modes.autoloop import Autoloop
from cards.modes.base import Mode
from cards.modes.best_of_n import BestOfN
from cards.modes.council import Council
from cards.modes.forge import Forge

MODES: dict[str, type[Mode]] = {
    Card.Mode.BEST_OF_N: BestOfN,
    Card.Mode.COUNCIL: Council,
    Card.Mode.LOOP: Autoloop,
    Card.Mode.FORGE: Forge,
}


def mode_of(card: Card) -> Mode:
    """For a card whose mode has begun."""
    return MODES[card.mode](card)
