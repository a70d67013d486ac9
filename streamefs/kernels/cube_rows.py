"""What the rows of a cube's arrays hold. Levels are on the scale of the link.

The whole's level is its own, a value's counts from the whole's, and a pair's from its two values'.
"""

#: The rows of `known`, which is kept between steps. LEVEL is a cell's flat level, without the calendar, and
#: DOUBT its variance, which is 0 until the cell has been seen. FLAT_ODDS are the log odds that it has no
#: calendar effects. STRAY_SUM / STRAY_WEIGHT estimates the variance of its steps beyond sampling, which is
#: called straying. SCATTER / FREEDOM estimates its dispersion, with the help of LAST_RESIDUAL. USUAL_WEIGHT
#: is its usual share of the weight; for the whole, the number of steps in those averages. AGE counts the
#: steps since the cell was laid out.
LEVEL, DOUBT, FLAT_ODDS, STRAY_SUM, STRAY_WEIGHT, SCATTER, FREEDOM, LAST_RESIDUAL, USUAL_WEIGHT, AGE = range(
    10
)
KNOWN_ROWS = 10
#: The rows of `now`, a step's figures. W, Y and E are the weight, response and expected response. FORECAST is
#: the level, for a pair with its two values' added. OWN_DOUBT is the variance of the cell's own level, and
#: STRAY that of its straying. VARIANCE is their sum, for a pair with its two values' added.
W, Y, E, FORECAST, OWN_DOUBT, STRAY, VARIANCE, DISPERSION = range(8)
FIGURE_ROWS = 8
#: `links`: a pair's two values, and a cell's place among the regressions on the calendar.
PARENT, OTHER_PARENT, REGRESSION = range(3)
#: `terms`, which apply in a step: a term's place among the effects; then what
#: `stats.calendar_terms.Moment.traits` says of it.
PLACE, COVERED, PRIOR, MAY_CLOSE, IS_NAMED, PASSED = range(6)
#: A signal's `traits`, which `stats.forecasts.Traits` explains.
FAMILY, TOTAL, LEAST_DISPERSION, SWING, LEAST_SIZE, RECORD_EVIDENCE = range(6)
