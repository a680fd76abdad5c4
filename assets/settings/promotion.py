"""When new data may train, and when a recipe may replace the champion's."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from kgrec.models.settings import StrictSettings


class PromotionSettings(StrictSettings):
    tolerance: float = Field(default=0.01, ge=0, le=1)
    """Once you drop or change the champion's recipe, your best model replaces it unless it falls short by more than
    this share. 1 always takes the best of `models`, in a trial too."""
    standard_errors: NonNegativeFloat = 2.0
    """Any other recipe must lead the champion's by this many standard errors of the paired difference."""
    min_rows: PositiveInt = 30
    """With fewer held-out positives than this, two recipes cannot be compared and the champion's stays."""
    max_fall: float = Field(default=0.1, ge=0, le=1)
    """Training is blocked when more than this share of the champion's rows, users, titles or links is lost.
    1 accepts the data, whatever any check says."""
    max_rewritten: float = Field(default=0.05, ge=0, le=1)
    """It is also blocked once more than this share of past rows names another item, added up over retrainings."""
    compare_every_days: float = Field(default=7, ge=0, le=3650)
    """Under a split by time, all models are trained and compared once events have moved on by this many days. Until
    then, a retraining only refits the champion's recipe. 0 compares them on every run."""
    compare_after_change: float = Field(default=0.05, gt=0, le=1)
    """They are compared sooner once this share of the rows is new or gone."""
    compare_under_rows: NonNegativeInt = 50_000
    """With fewer rows than this, they are compared on every run."""

    @property
    def accepts_any_data(self) -> bool:
        return self.max_fall == 1

    @property
    def accepts_any_recipe(self) -> bool:
        return self.tolerance == 1
