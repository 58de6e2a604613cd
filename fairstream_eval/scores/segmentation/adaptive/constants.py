"""Every number that the verdict on a log depends on, each with its reason.

They were chosen on simulated logs with seeds below 2,000. tests/scores/test_constants.py fails
when one changes: run benchmarks/accuracy.py before you accept the new figures.
"""

# --- The model of one segment

# The prior's spread for a gap, in standard deviations of one prediction: 0.2 at a rate of 0.5.
TYPICAL_GAP = 0.4
# In a stream that is unfair somewhere, a segment more often has a gap than not.
ODDS_OF_GAP = 2
# The chance that a model is fair throughout. It keeps noise in a fair log from scoring.
PRIOR_FAIR = 0.2
# A group far noisier than the others moves the value only at three standard errors, squared.
NOISY_GROUP_THRESHOLD = 9

# --- Where to cut

# Edges that the search starts from. Its cost grows with their square, and more gained nothing.
BLOCKS = 64
# A gap that moves faster than this many blocks can follow is scored block by block.
MOST_BLOCKS = 256
# Finer blocks than these would take more memory than the rows do.
FINEST_BLOCKS = 16_384
# For each large group in a block. With fewer, Pearson's statistic says little.
FEWEST_ROWS = 8
# Finer blocks add noise, so they need this many standard errors of evidence.
FINER_BLOCKS_Z = 4
# The price of a cut that is shown to the reader, in logs of the stream's length. At 0.5, which is
# the Bayesian information criterion, a fair log would often show one.
CUT_PRICE = 0.6

# --- The interval

# The lower end pools the groups within this share of the range from its top, and from its bottom.
NEAR_EXTREME = 0.1
# The upper end splits the stream into at least so many windows, to see a reversal that the search
# missed, and into no more than repay their noise.
FEWEST_WINDOWS = 3
MOST_WINDOWS = 12
# The noise that windows may add to the upper end. It lets 5,000 fair rows pass a limit of 0.1.
NOISE_ALLOWED = 0.035
# The 5% chance of error is split 3.5% below and 1.5% above: the lower end already errs low
# wherever the bias changes sides, and a wrong pass does more harm than a wrong failure.
SKEW = 0.4

# --- Rows that are not independent, or not in a steady mix

# A longer log is examined for cycles and steering on so many rows, which show a bias of 0.002.
EXAMINED_ROWS = 2**18
# Neighbours are compared in blocks of so many rows, or of runs of one group's rows if people
# repeat. Blocks of 4 add 15% of noise, and blocks of 2 add 41%.
BLOCK_SIZES = (2, 4, 8, 16, 32, 64, 128, 256)
# Standard errors by which finer blocks must change the gap to be used. Using them needlessly costs
# little, and missing a cycle gives a wrong verdict, so this is low.
CYCLE_Z = 2.8
# Once there is a cycle, less is enough to rule out a block size.
BLOCK_SIZE_Z = 2
# A cycle's bias may reverse and cancel, so it is also looked for in this many parts of the log.
CYCLE_PARTS = 4
# A cycle needs both the shares and the common rate to move. It is looked for if either seems to.
MOVING_Z = 2.7
# If no more than one row in so many enters a rate, the others are asked for the groups' shares.
SPARSE = 4
# Its rows are then sorted by that share in windows of so many, which keep a gap near its time.
SHARE_WINDOW = 256
# Standard errors for taking consecutive rows of a group for one person.
REPEATS_Z = 3
# A fast cycle also makes a run's rows alike, as if up to this share were copies. With fewer, rows
# are still compared one by one, which follows the cycle more closely.
MANY_COPIES = 0.2
# How many recent rows a learner may be steering by, besides all of them. A quota shows only in a
# window close to its own.
STEERING_WINDOWS = (1, 3, *(round(8 * 1.25**step) for step in range(22)), 2_000, 4_000)
# These windows overlap so much that this keeps a false sign of steering at about 1%.
STEERING_Z = 3.8
# A window that is a little off shows less, so its neighbours are tried from here on.
MAYBE_STEERING_Z = 2.3
# As STEERING_Z, for gaps that reverse between short blocks, which are tried at a few lengths.
REVERSALS_Z = 2.8
# And by the blocks' own spread, which a single burst does not reach.
WIDESPREAD_Z = 2.2
# The chance of seeing a cycle in a gap that has none. Such a log is then inconclusive at worst.
FALSE_CYCLE = 0.01
# A cycle is scored in so many parts. More follow uneven shifts better, and add noise.
PHASES = 8
# The rows that tell a group's share just now. Fewer add noise, and more lag behind a cycle.
ROWS_AHEAD = 8
# The share of rounds with one length, from which groups count as taking turns. Chance gives 0.25.
ON_SCHEDULE = 0.6
# Steering and reversals are sought in so many of the largest groups. Smaller ones cannot show them.
LARGEST_GROUPS = 4

# --- Missing answers, and an order that may not be time

# If fewer of a group's answers are missing, adding that share to the bound is quicker than a fit.
FEW_MISSING = 0.002
# Fewer rows with one time are compared as neighbours, whatever their order.
SHORTEST_TIE = 4
# Rows with equal times are also pooled in windows of at least so many rows, since their gaps may
# reverse. In shorter ones, repeats that the sorting hides would pass for a gap.
TIE_WINDOW_ROWS = 500

# --- The worst stretch

# Lengths grow by this factor, and starts move by an eighth of the length, so that some stretch
# that is tried covers at least three quarters of any that is not.
STRETCH_GROWTH = 2**0.5
STRETCH_STEPS = 8
