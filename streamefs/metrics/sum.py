"""`sum(revenue)`. Its tests are those of the mean, as the number of records is tested apart."""

from dataclasses import replace

from streamefs.metrics.mean import Mean


class Sum(Mean):
    is_total = True

    @property
    def per_record(self) -> Mean:
        return Mean(replace(self.target, function="mean"))

    @property
    def name(self) -> str:
        return f"total {self.target.column}"
