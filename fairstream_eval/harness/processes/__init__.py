"""Where jobs run, and how a learner that hangs or dies is stopped."""
