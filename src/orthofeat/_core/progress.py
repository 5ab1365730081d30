"""The progress bar of a fit."""

from tqdm import tqdm


class Progress:
    """A progress bar for each stage of a fit, on standard error. It is silent unless `verbose`."""

    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose
        self._bar: tqdm | None = None
        self._passes = 0

    def start(self, stage: str, total: int) -> None:
        self.close()
        self._passes = 0
        if self._verbose:
            self._bar = tqdm(desc=stage, total=total, unit="step")

    def advance(self) -> None:
        if self._bar is not None:
            self._bar.update()

    def count_pass(self) -> None:
        """Count one pass over the rows, to show activity during a step of unknown length."""
        if self._bar is not None:
            self._passes += 1
            self._bar.set_postfix(passes=self._passes, refresh=False)
            self._bar.update(0)

    def finish(self) -> None:
        """Close the bar as complete, even if the stage took fewer steps than its total."""
        if self._bar is not None:
            self._bar.total = self._bar.n
        self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
