"""Short ways to write specs."""


def spec(name, /, **kwargs):
    return {"type": name, "kwargs": kwargs}


def sequence(*layers):
    return spec("Sequential", layers=list(layers))


NOISY = sequence(
    spec("Dense", units=16, kernel_regularizer=spec("L2", l2=1e-5), kernel_constraint="MaxNorm"),
    spec("BatchNorm"),
    spec("ReLU"),
    spec("Dropout", rate=0.2),
)
