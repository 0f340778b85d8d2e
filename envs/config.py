"""Episode settings."""

from pydantic import Field

from altrans.settings import Settings


class EpisodeConfig(Settings):
    max_steps: int = Field(default=3, ge=1)
    """The episode is truncated after this many passes. An exported policy runs the same number."""

    edit_cost: float = Field(default=0.1, ge=0)
    """Subtracted from the reward for each edit, so that the optimal action on correct text is `keep`."""
