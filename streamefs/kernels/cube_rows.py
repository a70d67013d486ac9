"""What the rows of a cube's arrays hold. Levels are on the scale of the link.

The whole's level is its own, a value's counts from the whole's, and a pair's from its two values'.
"""

#: What is `known` of each cell: its level without the calendar, and the variance of that, which is 0 until it
#: has been seen; the log odds that it has no cycles; the sums that give its straying, and its dispersion; its
#: last residual; and its usual share of the weight.
LEVEL, DOUBT, FLAT_ODDS, STRAY_SUM, STRAY_WEIGHT, SCATTER, FREEDOM, LAST_RESIDUAL, USUAL_WEIGHT = range(9)
KNOWN_ROWS = 9
#: A step's figures, `now`: weight, response and expected response; the cell's level with its parents'; the
#: variance of its own level, of its own straying, and of all that with its parents'; and its dispersion.
W, Y, E, FORECAST, OWN_DOUBT, STRAY, VARIANCE, DISPERSION = range(8)
FIGURE_ROWS = 8
#: `links`: a pair's two values, and a cell's place among the regressions on the calendar.
PARENT, OTHER_PARENT, REGRESSION = range(3)
#: `terms`, which apply in a step: a term's place among the effects; then what
#: `stats.calendar_terms.Moment.traits` says of it.
PLACE, COVERED, PRIOR, MAY_CLOSE, IS_NAMED, PASSED = range(6)
#: A signal's `traits`, which `stats.forecasts.Traits` explains.
FAMILY, TOTAL, LEAST_DISPERSION, SWING, LEAST_SIZE, RECORD_EVIDENCE = range(6)
