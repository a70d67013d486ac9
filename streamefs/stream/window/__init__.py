"""The clock, the records that a monitor holds, and their counts pane by pane."""
