"""Tasks in MuJoCo, with noisy motors. They need the `dm_control` extra."""
