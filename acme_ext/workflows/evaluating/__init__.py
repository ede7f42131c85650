"""The work behind `evaluate`: an `Evaluation` runs `fits` on several `threads`, and turns them into `answers`."""
