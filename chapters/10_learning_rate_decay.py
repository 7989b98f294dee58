# %% [markdown] slides=[{"text": ["A network has", "You divide the", "Why do smaller", "And why not"], "title": "Why do smaller steps give a lower loss?"}] tags=["slide"]
# # Optimizers and learning-rate decay
#
# A network has stopped improving: its loss has stayed near the same level for several epochs. You divide the learning
# rate by ten, change nothing else, and the loss falls immediately. Why do smaller steps give a lower loss? And why not
# use small steps from the beginning?
#
# We first see this happen in a PyTorch loop. Then we explain it with the simplest possible loss, a parabola, which also
# shows what momentum and Adam are for. We write five optimizers and the common schedules by hand, check them against
# PyTorch, and compare them on real data.
#
# **You will be able to** say what limits the learning rate; write SGD, momentum, RMSprop, Adadelta and Adam; find a
# good learning rate; and use PyTorch's schedulers, with warm-up and decay, in your own loop.
#
# **Builds on** [chapter 3](03_backpropagation.ipynb) for gradient descent, [chapter 6](06_training_in_pytorch.ipynb)
# for the training loop, [chapter 7](07_mnist.ipynb) for the data and [chapter 9](09_gradient_accumulation.ipynb) for
# gradient noise. **Time:** about 75 minutes to read, about a minute to run. The "Going deeper" sections add about 10
# minutes, and the exercises about 90.

# %% cellView="form" jupyter={"source_hidden": true} tags=["setup"]
# @title Set-up: installs mlpcourse if it is missing
def install_course():
    import importlib.util
    import subprocess
    import sys

    found = importlib.util.find_spec("mlpcourse")
    if found and found.origin:  # a mere folder of that name has no origin
        return

    import shutil
    import tempfile
    from pathlib import Path

    request = "Download the .whl file from the book's set-up page, and"
    pattern = "mlpcourse-*.whl"
    place = "put it beside this notebook"
    if "google.colab" in sys.modules and not any(Path().glob(pattern)):
        place = "choose it when you run this cell again"
        print(request, "choose it here.")
        importlib.import_module("google.colab.files").upload()
    wheels = sorted(Path().glob(pattern), key=lambda path: path.stat().st_mtime)
    if not wheels:
        warning = "The course is not on PyPI, so do not install it by name."
        raise FileNotFoundError(f"{request} {place}. {warning}")
    # A second download is named "... (1).whl", which pip refuses.
    name = wheels[-1].name.partition("-any")[0] + "-any.whl"
    source = shutil.copy(wheels[-1], Path(tempfile.mkdtemp(), name))
    print("Installing mlpcourse.", flush=True)
    with subprocess.Popen(
        [sys.executable, "-X", "utf8", "-m", "pip", "install", source],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as pip:
        for line in pip.stdout:
            if not line.startswith("Requirement already satisfied"):
                print(line, end="", flush=True)
    if pip.returncode:
        raise RuntimeError("pip could not install mlpcourse: see above.")
    importlib.invalidate_caches()


install_course()

# %% [markdown]
# A fair comparison needs hundreds of training runs, so we need a small problem. We shrink the MNIST images to 7 × 7
# pixels, train on 20,000 of them, and use a 49-32-10 network. The course's helper `mlp` builds it as an
# `nn.Sequential`. The accuracy is lower than in chapter 7, but a run is very quick.

# %%
import math
from collections import defaultdict
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn, optim
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, TensorDataset

from mlpcourse import Split, check, difference, fit_many, mlp, mnist, plots


def shrink(split, n=None):
    """Take n images, and replace each 4 x 4 block of pixels by its mean."""
    images = split.x[:n].reshape(-1, 1, 28, 28)
    x = nn.functional.avg_pool2d(images, 4).flatten(1)
    return Split(x, split.y[:n])  # a pair of tensors, named x and y


plots.use_style()
device = "cuda" if torch.cuda.is_available() else "cpu"
digits = mnist()
train = shrink(digits.train, 20_000)
valid, test = shrink(digits.valid), shrink(digits.test)
train_loader = DataLoader(TensorDataset(*train), batch_size=100, shuffle=True)
SIZES = [49, 32, 10]
loss_fn = nn.CrossEntropyLoss()
print("training inputs:", tuple(train.x.shape))

# %% [markdown]
# ## A first learning-rate schedule
#
# A **learning-rate schedule** is a rule that changes the learning rate during training. Lowering it is called
# **learning-rate decay**, or annealing. In PyTorch, a **scheduler** applies the rule. The optimizer keeps its learning
# rate in `optimizer.param_groups`, and each call of `scheduler.step()` writes the next value there.
#
# Here is the loop from chapter 6, with two new lines. The scheduler `StepLR` multiplies the learning rate by `gamma`
# after every `step_size` calls. We call it once an epoch, so it divides the learning rate by ten after epoch 6.


# %% slides=[{"lines": ["torch.manual_seed(0)", "print(f\"epoch {epoch}: lr"], "title": "A scheduler adds two lines to the loop"}] tags=["slide"]
def train_one_epoch(model, optimizer):
    model.train()
    for x, y in train_loader:
        x, y = x.to(device), y.to(device)
        optimizer.zero_grad()
        loss_fn(model(x), y).backward()
        optimizer.step()


@torch.no_grad()
def validate(model):
    model.eval()
    return loss_fn(model(valid.x.to(device)), valid.y.to(device)).item()


torch.manual_seed(0)
model = mlp(SIZES).to(device)
optimizer = optim.Adam(model.parameters(), lr=0.05)
scheduler = lr_scheduler.StepLR(optimizer, step_size=6, gamma=0.1)  # new

valid_losses = []
for epoch in range(1, 9):
    lr = optimizer.param_groups[0]["lr"]
    train_one_epoch(model, optimizer)
    scheduler.step()  # new
    loss = validate(model)
    valid_losses.append(loss)
    print(f"epoch {epoch}: lr {lr:.3f}, validation loss ≈ {loss:.3f}")

# %% [markdown]
# After the first few epochs, the validation loss improves only slowly. Then one epoch with the smaller learning rate
# takes it clearly below all its earlier values. We explain this in [The noise floor](#The-noise-floor). First we need
# to know what limits the learning rate, and how the optimizers use it.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim(
        "fall after the cut", min(valid_losses[:6]) - valid_losses[6], low=0.015
    )
    slowly = (min(valid_losses[:4]) - min(valid_losses[:6])) / 2
    claim("fall per epoch before the cut", slowly, high=0.025)

# %% [markdown] slides=[{"text": ["So take one", "The gradient is", "\\theta_{t+1} = \\theta_t", "Predict."]}] tags=["slide"]
# ## The largest stable learning rate
#
# Near a minimum, a smooth loss looks like a parabola. So take one parameter $\theta$, with its minimum at 0, and the
# loss $\mathcal{L} = \tfrac{1}{2} h \theta^2$. The second derivative $h$ is called the **curvature**. The gradient is
# $h\theta$, so an update of gradient descent with learning rate $\eta$ is
#
# $$
# \theta_{t+1} = \theta_t - \eta h \theta_t = (1 - \eta h)\, \theta_t .
# $$
#
# Each update multiplies $\theta$ by the same number, $1 - \eta h$.
#
# **Predict.** With $h = 1$, what happens at learning rates of 0.1, 1.8 and 2.1?

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Small steps descend, and steps that are too large diverge"}] tags=["hide-input", "slide"]
# @title Plot six updates at each of the three learning rates
fig, panels = plt.subplots(1, 3, figsize=(7.6, 2.7), sharey=True)
grid = np.linspace(-2, 2, 200)
results = {0.1: "slow", 1.8: "oscillates", 2.1: "diverges"}
for ax, (lr, result) in zip(panels, results.items()):
    theta = -((1 - lr) ** np.arange(7))
    ax.plot(grid, grid**2 / 2, color=plots.GREY, linewidth=1.2)
    ax.plot(theta, theta**2 / 2, "o-", markersize=4, linewidth=1)
    ax.plot(-1, 0.5, "s", color=plots.ORANGE, label="initial value")
    ax.set(title=rf"$\eta = {lr}$: {result}", xlabel=r"$\theta$")
panels[0].set_ylabel("loss")
panels[0].legend(loc="upper center")
plots.show(
    "Six updates on a parabola at three learning rates. They move slowly down "
    "one side, jump from side to side and descend, or jump and climb."
)

# %% [markdown] slides=[{"text": ["0 < \\eta", "One learning rate", "The number of"], "title": "The largest curvature limits the learning rate"}, {"text": ["Across a valley,", "Along the valley", "If we add", "Momentum keeps such", "\\mathbf{v} \\leftarrow \\beta"], "title": "Momentum adds up recent gradients"}, {"text": ["It keeps moving", "\\begin{aligned} \\mathbf{m} &\\leftarrow", "\\mathbf{d} = \\frac{\\mathbf{m}/(1"], "title": "Adam combines momentum with an adaptive learning rate"}] tags=["slide"]
# The three multipliers are $0.9$, $-0.8$ and $-1.1$. With a small learning rate, $\theta$ moves slowly down one side.
# Above $\eta = 1/h$ the multiplier is negative, so each update jumps over the minimum. Training still converges
# (approaches the minimum) if $\lvert 1 - \eta h \rvert < 1$, that is, if
#
# $$
# 0 < \eta < \frac{2}{h} .
# $$
#
# Above this **stability bound**, each jump is larger than the one before, and training diverges.
#
# With many parameters, the second derivatives form a matrix, the **Hessian**. A quadratic loss is a separate parabola
# along each of a set of perpendicular directions. (These are the Hessian's eigenvectors, and their curvatures are its
# eigenvalues.) One learning rate is used for all directions, so the largest curvature sets the bound:
# $\eta < 2/h_{\max}$.
#
# This is a problem if other directions have a much smaller curvature, because there $1 - \eta h$ is almost 1, and
# progress is slow. Such a loss looks like a narrow valley, and is called **ill-conditioned**. The number of updates
# that gradient descent needs is proportional to the **condition number**, $h_{\max}/h_{\min}$.
#
# ## Five optimizers by hand
#
# Better optimizers make faster progress in a narrow valley. Each one turns the mini-batch gradient $\mathbf{g}$ into a
# direction $\mathbf{d}$, and then sets $\boldsymbol{\theta} \leftarrow \boldsymbol{\theta} - \eta\, \mathbf{d}$. Plain
# SGD uses $\mathbf{d} = \mathbf{g}$. The others keep some **state** between updates, which starts at zero. All the
# arithmetic below is elementwise, so each parameter is treated separately.
#
# ### Momentum
#
# Across a valley, the gradient changes sign at each update. Along the valley it is small, but keeps its sign. If we add
# up recent gradients, the first kind cancels and the second kind grows. **Momentum** keeps such a sum, the velocity
# $\mathbf{v}$:
#
# $$
# \mathbf{v} \leftarrow \beta \mathbf{v} + \mathbf{g}, \qquad \mathbf{d} = \mathbf{v} .
# $$
#
# For a constant gradient, $\mathbf{v}$ approaches $\mathbf{g}$ times $1 + \beta + \beta^2 + \dots$, which is
# $1/(1 - \beta)$. For a gradient that changes sign each time, the terms alternate and the sum is $1/(1 + \beta)$. With
# the usual $\beta = 0.9$, steps along the valley become ten times larger, and steps across it are almost halved. In
# PyTorch this is `optim.SGD(..., momentum=0.9)`.
#
# ### RMSprop and Adadelta
#
# A second idea is an **adaptive learning rate**, which scales the step of each parameter separately. **AdaGrad**
# divides each gradient by the square root of the sum of all its past squares. That sum only grows, so the steps keep
# shrinking. **RMSprop** replaces the sum with an **exponential moving average** $\mathbf{r}$, a mean in which older
# values count less:
#
# $$
# \begin{aligned}
# \mathbf{r} &\leftarrow \rho\, \mathbf{r} + (1 - \rho)\, \mathbf{g}^2 , \\
# \mathbf{d} &= \mathbf{g} / (\sqrt{\mathbf{r}} + \epsilon) .
# \end{aligned}
# $$
#
# The number $\rho$ is a little below 1, and the tiny $\epsilon$ prevents a division by zero. Each entry of $\mathbf{d}$
# now has a size of about 1, whether its gradient is large or small. So $\eta$ is roughly the distance that a weight
# moves in one update.
#
# **Adadelta** keeps the same $\mathbf{r}$. It also multiplies by the typical size of its own recent steps, from a
# second moving average $\mathbf{u}$. It was designed to need no tuning of the learning rate, so PyTorch's default is
# $\eta = 1$.
#
# $$
# \begin{aligned}
# \mathbf{d} &= \mathbf{g}\, \sqrt{(\mathbf{u} + \epsilon) / (\mathbf{r} + \epsilon)} , \\
# \mathbf{u} &\leftarrow \rho\, \mathbf{u} + (1 - \rho)\, \mathbf{d}^2 .
# \end{aligned}
# $$
#
# ### Adam
#
# **Adam** combines momentum with an adaptive learning rate. It keeps moving averages of the gradient and of its square:
#
# $$
# \begin{aligned}
# \mathbf{m} &\leftarrow \beta_1 \mathbf{m} + (1 - \beta_1)\, \mathbf{g} , \\
# \mathbf{r} &\leftarrow \beta_2\, \mathbf{r} + (1 - \beta_2)\, \mathbf{g}^2 .
# \end{aligned}
# $$
#
# Papers call these the first and second **moment estimates**, and often write $\mathbf{v}$ for our $\mathbf{r}$. Both
# start at zero, so at first both are too small. If the gradient were constant, then after $t$ updates we would have the
# geometric series
#
# $$
# \begin{aligned}
# \mathbf{m} &= (1 - \beta_1) \sum_{k=0}^{t-1} \beta_1^k\, \mathbf{g} \\
# &= (1 - \beta_1^t)\, \mathbf{g} .
# \end{aligned}
# $$
#
# The same holds for $\mathbf{r}$, with $\beta_2$. Adam divides by these known factors, which is called
# **bias correction**:
#
# $$
# \mathbf{d} = \frac{\mathbf{m}/(1 - \beta_1^t)}{\sqrt{\mathbf{r}/(1 - \beta_2^t)} + \epsilon} .
# $$
#
# At $t = 1$ this is $\mathbf{g}/\lvert\mathbf{g}\rvert$, if we ignore $\epsilon$. So Adam's first update moves a weight
# by the full $\eta$, even if its gradient is small. You will often see AdamW, which is Adam with
# [weight decay](12_generalization.ipynb#Weight-decay) applied directly to the weights.
#
# ### The five rules in code
#
# Each function takes a gradient and a dictionary of state, and returns the direction. The default hyperparameters are
# the usual ones.


# %% slides=[{"lines": ["def adam(g, state,", "return m /"], "text": ["Each function takes"], "title": "Adam in code"}] tags=["slide"]
def sgd(g, state):
    return g


def momentum(g, state, beta=0.9):
    state["v"] = beta * state["v"] + g
    return state["v"]


def rmsprop(g, state, rho=0.99, eps=1e-8):
    state["r"] = rho * state["r"] + (1 - rho) * g**2
    return g / (state["r"] ** 0.5 + eps)


def adadelta(g, state, rho=0.9, eps=1e-6):
    state["r"] = rho * state["r"] + (1 - rho) * g**2
    d = g * ((state["u"] + eps) / (state["r"] + eps)) ** 0.5
    state["u"] = rho * state["u"] + (1 - rho) * d**2
    return d


def adam(g, state, beta1=0.9, beta2=0.999, eps=1e-8):
    state["t"] += 1
    state["m"] = beta1 * state["m"] + (1 - beta1) * g
    state["r"] = beta2 * state["r"] + (1 - beta2) * g**2
    m = state["m"] / (1 - beta1 ** state["t"])
    r = state["r"] / (1 - beta2 ** state["t"])
    return m / (r**0.5 + eps)


# %% [markdown]
# Is this really what PyTorch does? We train two copies of our network for 50 updates, in float64. One uses our rule,
# and the other uses PyTorch's optimizer. Python's `partial` fills in an argument in advance, so `SGDMomentum` is
# `optim.SGD` with `momentum=0.9`.


# %%
def compare_with_pytorch(rule, optimizer_class, lr):
    ours, theirs = mlp(SIZES, seed=0).double(), mlp(SIZES, seed=0).double()
    optimizer = optimizer_class(theirs.parameters(), lr=lr)
    states = {p: defaultdict(float) for p in ours.parameters()}  # all zero
    for x, y in zip(train.x[:5000].double().split(100), train.y.split(100)):
        for model in (ours, theirs):
            model.zero_grad()
            loss_fn(model(x), y).backward()
        optimizer.step()
        with torch.no_grad():
            for p in ours.parameters():
                p -= lr * rule(p.grad, states[p])

    flatten = nn.utils.parameters_to_vector
    differences = flatten(ours.parameters()) - flatten(theirs.parameters())
    error = differences.abs().max()
    print(f"{rule.__name__:>8}: largest difference in a weight ≈ {error:.0e}")
    return error.item()


SGDMomentum = partial(optim.SGD, momentum=0.9)
errors = [
    compare_with_pytorch(sgd, optim.SGD, lr=0.1),
    compare_with_pytorch(momentum, SGDMomentum, lr=0.02),
    compare_with_pytorch(rmsprop, optim.RMSprop, lr=0.002),
    compare_with_pytorch(adadelta, optim.Adadelta, lr=1.0),
    compare_with_pytorch(adam, optim.Adam, lr=0.004),
]

# %% [markdown]
# The weights differ only by rounding. Now let us watch three of the rules in a valley with curvatures 1 and 100.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot 60 updates of SGD, momentum and Adam in a narrow valley
valley = np.array([1.0, 100.0])
along, across = np.meshgrid(
    np.linspace(-10.6, 3.4, 200), np.linspace(-1.35, 1.35, 100)
)
height, levels = np.hypot(along, 10 * across), np.arange(2, 18, 2)
fig, panels = plt.subplots(3, 1, figsize=(6.4, 5), sharex=True)
racers = ("SGD", sgd, 0.019), ("momentum", momentum, 0.005), ("Adam", adam, 0.3)
paths = {}
for ax, (name, rule, lr) in zip(panels, racers):
    path, state = [np.array([-10.0, 1.0])], defaultdict(float)
    for _ in range(60):
        path.append(path[-1] - lr * rule(valley * path[-1], state))
    paths[name] = np.array(path)
    ax.contour(along, across, height, levels, colors="#C9CCD2", linewidths=0.7)
    ax.plot(*paths[name].T, "o-", markersize=2.5, linewidth=0.9)
    ax.plot(*path[0], "s", color=plots.ORANGE, label="initial value")
    ax.plot(*path[-1], "D", color=plots.GREEN, ms=5, label="after 60 updates")
    ax.plot(0, 0, "+", color=plots.INK, markersize=11, label="minimum")
    ax.set(title=rf"{name}, $\eta = {lr}$", ylabel=r"$\theta_2$ ($h = 100$)")
ax.set_xlabel(r"$\theta_1$ ($h = 1$)")
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
plots.show(
    "Paths in a narrow valley. SGD jumps from side to side and ends far from "
    "the minimum, while momentum and Adam end close to it."
)

# %% [markdown]
# SGD's learning rate is 95% of its stability bound. It jumps from side to side, and is still far from the minimum after
# 60 updates. Momentum gets there with a smaller learning rate, because its velocity grows along the valley. Adam begins
# with equal steps in both parameters, although one gradient is ten times the other. Both go a little past the minimum,
# because they still use old gradients.
#
# We chose these learning rates to make a clear picture. To compare the optimizers fairly, we must find the best
# learning rate for each.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("differences from PyTorch", errors, high=1e-11)
    claim("SGD's distance at the end", -paths["SGD"][-1, 0], 3, 3.3)
    for key in ("momentum", "Adam"):
        claim(f"{key} ends near the minimum", paths[key][-1], -0.6, 0.6)
        claim(f"{key} goes past it", paths[key][:, 0].max(), low=0.1)

# %% [markdown]
# ## The learning-rate range test
#
# A **learning-rate range test**, or learning-rate finder, gives a first estimate from one short run. Start with a
# learning rate that is far too small. Multiply it by a constant after each update, until it is far too large. Then plot
# the loss against the learning rate.
#
# We want to repeat this for ten seeds. The course's `fit_many` runs our training loop for many models at once, with
# Adam by default. It takes a schedule as a function of the update number `t`, counted from 0, and the total number of
# updates `T`. The function returns a factor, which multiplies `lr`.


# %%
def rising(t, T):
    return 1e5 ** (t / T)  # from 1 to 100,000


models = [mlp(SIZES, seed=seed) for seed in range(10)]
runs = fit_many(
    models, train, epochs=2, batch_size=100, lr=1e-4, schedule=rising, seed=0
)

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "In a range test, choose a value below the lowest point"}] tags=["hide-input", "slide"]
# @title Smooth the batch losses, and plot them against the learning rate
window = np.ones(21) / 21
smooth = np.array([np.convolve(r.batch_loss, window, "valid") for r in runs])
tried = np.array(runs[0].lr[10:-10])
lowest = tried[np.median(smooth, axis=0).argmin()]

ax = plots.band(smooth, x=tried)
ax.set(xscale="log", xlabel="learning rate, rising during the run")
ax.set(ylabel="mini-batch loss, smoothed", ylim=(0, 2.9))
ax.axvspan(lowest / 10, lowest / 3, color=plots.GREEN, alpha=0.15, linewidth=0)
for at, label in (
    (5e-4, "too slow"),
    (lowest / 5.5, "try here"),
    (0.3, "unstable"),
):
    ax.text(at, 2.65, label, ha="center")
plots.show(
    "The loss is flat at tiny learning rates, falls, reaches a minimum and "
    "then rises. A strip to the left of the minimum is marked."
)
print(f"the loss is lowest at a learning rate of ≈ {lowest:.3f}")

# %% [markdown]
# The line is the median of the seeds, and the band is their range. At first the loss hardly changes. Then it falls, and
# finally the steps become so large that it rises again. Do not choose the lowest point, because training is about to
# become unstable there. A common first choice is 3 to 10 times smaller, in the shaded strip.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("learning rate at the lowest loss", lowest, 0.025, 0.15)
    claim("the lowest loss of each seed", smooth.min(axis=1), 0.3, 0.7)
    claim("the first loss of each seed", smooth[:, 0], 2.25, 2.35)
    claim("the last loss of each seed", smooth[:, -1], low=1.5)

# %% [markdown]
# ## Optimizers compared
#
# The range test tells us where to search. We then compare optimizers, and later schedules, with this procedure:
#
# 1. Give every run the same budget: eight epochs with a batch size of 100, which is 1,600 updates.
# 2. Sweep six learning rates, each twice the one before, with five seeds for each. Choose the one with the lowest mean
#    validation loss.
# 3. Train 30 new seeds at that learning rate, and score them on the test set.


# %%
def train_seeds(seeds, lr, trainer=fit_many, **options):
    models = [mlp(SIZES, seed=seed) for seed in seeds]
    trainer(
        models, train, epochs=8, batch_size=100, lr=lr, seed=seeds[0], **options
    )
    return models


@torch.no_grad()
def losses_on(split, models):
    losses = [loss_fn(model(split.x), split.y).item() for model in models]
    return np.where(np.isnan(losses), np.inf, losses)  # NaN: the run diverged


def study(smallest_lr, n_sweep=5, n_test=30, **options):
    """Tune the learning rate, and then test new seeds at the best one."""
    lrs = smallest_lr * 2.0 ** np.arange(6)
    seeds = list(range(n_sweep))
    models = train_seeds(seeds * 6, lrs.repeat(n_sweep), **options)
    sweep = losses_on(valid, models).reshape(6, n_sweep).mean(axis=1)
    lr = lrs[sweep.argmin()]
    models = train_seeds(range(100, 100 + n_test), [lr] * n_test, **options)
    loss = losses_on(test, models)
    return {
        "lrs": lrs,
        "sweep": sweep,
        "lr": lr,
        "models": models,
        "loss": loss,
    }


optimizers = {
    "SGD": study(0.125, optimizer=optim.SGD),
    "momentum": study(0.025, optimizer=SGDMomentum),
    "RMSprop": study(0.002, optimizer=optim.RMSprop),
    "Adadelta": study(1.0, optimizer=optim.Adadelta),
    "Adam": study(0.004, optimizer=optim.Adam),
}

# %% [markdown] slides=[{"text": ["Predict."]}] tags=["slide"]
# **Predict.** Adam is the usual default. When both are tuned, how many percentage points of accuracy will it gain over
# plain SGD?

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Adam gains little: the learning rate matters more"}] tags=["hide-input", "slide"]
# @title Plot the sweeps, and print the test results
from mlpcourse import accuracy


def plot_sweeps(studies, xlabel, top):
    fig, ax = plt.subplots()
    for (name, r), marker in zip(studies.items(), "o^sDv"):
        sweep = r["sweep"].clip(max=10)
        ax.plot(r["lrs"], sweep, marker=marker, ms=4.5, lw=1.3, label=name)
    ax.set(xscale="log", xlabel=xlabel, ylabel="validation loss")
    ax.set_ylim(0.17, top)
    fig.legend(loc="outside upper center", ncols=5, columnspacing=1.2)
    return ax


def print_table(studies):
    print(f"{'':15}   best lr   test loss   test accuracy")
    for name, r in studies.items():
        r["accuracy"] = np.mean([accuracy(m, test) for m in r["models"]])
        print(
            f"{name:15}   ≈ {r['lr']:.3f}     ≈ {r['loss'].mean():.3f}"
            f"         ≈ {r['accuracy']:.1%}"
        )


def report(name, a, b):
    """Print the mean of a - b over the seeds, with its confidence interval."""
    mean, low, high = difference(a, b)
    print(f"{name} ≈ {mean:+.3f} (95% CI ≈ {low:+.3f} to ≈ {high:+.3f})")


plot_sweeps(optimizers, "learning rate", top=0.4)
plots.show(
    "Validation loss against the learning rate for five optimizers. Each curve "
    "has a minimum, at very different learning rates."
)
print_table(optimizers)
print("\ndifference in test loss")
report(
    "  Adam minus SGD", optimizers["Adam"]["loss"], optimizers["SGD"]["loss"]
)

# %% [markdown]
# The best learning rates are very different, so a comparison at any single learning rate would be unfair. Each minimum
# is inside its sweep. If it were at an edge, we would have to extend the sweep. PyTorch's defaults, 0.001 for Adam and
# 1 for Adadelta, are much too small for this small network and short run.
#
# Adam has a lower test loss than SGD: the 95% confidence interval (CI) of the difference, taken seed by seed, is below
# zero. But the gain in accuracy is small, and a tuned Adadelta is about as good as Adam, or better. The loss varies
# much more along each curve than between the five minima. So on this problem, tuning the learning rate matters more
# than choosing the optimizer. On other problems the optimizers may come in a different order.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    for key, r in optimizers.items():
        claim(f"{key}: position in its sweep", r["sweep"].argmin(), 1, 4)
    adam_r, sgd_r = optimizers["Adam"], optimizers["SGD"]
    claim("Adam's best learning rate", adam_r["lr"], 0.008, 0.032)
    claim("Adadelta's best learning rate", optimizers["Adadelta"]["lr"], 4, 16)
    claim("range test / Adam's best", lowest / adam_r["lr"], 1.2, 10)
    claim(
        "Adam minus SGD", difference(adam_r["loss"], sgd_r["loss"]).high, high=0
    )
    claim("accuracy gain", adam_r["accuracy"] - sgd_r["accuracy"], 0, 0.015)
    adadelta_gap = difference(optimizers["Adadelta"]["loss"], adam_r["loss"])
    claim("Adadelta minus Adam", adadelta_gap.mean, -0.035, 0.015)
    minima = [r["sweep"].min() for r in optimizers.values()]
    ranges = [r["sweep"].max() - r["sweep"].min() for r in optimizers.values()]
    claim(
        "range along a curve / of minima", min(ranges) / np.ptp(minima), low=2
    )

# %% [markdown] slides=[{"text": ["So let us", "\\theta_{t+1} = (1", "The average loss", "\\mathcal{L}_{\\text{floor}} = \\frac{\\eta\\,"], "title": "Gradient noise puts a floor under the loss"}] tags=["slide"]
# ## The noise floor
#
# We can now answer the opening question. On our parabola, any stable learning rate reaches the minimum in the end. But
# that assumed an exact gradient, and a mini-batch gives a noisy one. So let us add an error $e_t$ to each gradient,
# with mean zero and variance $s^2$:
#
# $$
# \theta_{t+1} = (1 - \eta h)\, \theta_t - \eta\, e_t .
# $$
#
# Square both sides and average over the noise. The product $\theta_t e_t$ averages to zero, because $e_t$ is
# independent of $\theta_t$ and has mean zero. With $V_t$ for the average of $\theta_t^2$,
#
# $$
# V_{t+1} = (1 - \eta h)^2\, V_t + \eta^2 s^2 .
# $$
#
# In each update, the gradient shrinks $V_t$ and the noise adds to it. The two effects balance when $V_{t+1} = V_t = V$.
# Because $1 - (1 - \eta h)^2 = \eta h\,(2 - \eta h)$, this gives $hV = \eta s^2 / (2 - \eta h)$. The average loss is
# $hV/2$, so it stops falling at the **noise floor**
#
# $$
# \mathcal{L}_{\text{floor}} = \frac{\eta\, s^2}{2\,(2 - \eta h)} \approx \frac{\eta\, s^2}{4} .
# $$
#
# The approximation holds far below the stability bound. There the noise floor is proportional to the learning rate,
# and longer training cannot go below it. But a small learning rate has a cost too: it needs several times $1/(\eta h)$
# updates to get near the minimum. We simulate three constant learning rates, and one that decays as $1/(t+1)$.


# %%
def noisy_descent(lrs, n_runs=2000):
    """The mean loss after each update, with h = 1 and s = 1."""
    rng = np.random.default_rng(0)
    theta, losses = np.full(n_runs, 3.0), []
    for lr in lrs:
        theta = theta - lr * (theta + rng.standard_normal(n_runs))
        losses.append(np.mean(theta**2) / 2)
    return np.array(losses)


steady = {}
for lr in (0.5, 0.05, 0.005):
    steady[lr] = noisy_descent([lr] * 3000)
    measured, floor = steady[lr][-1000:].mean(), lr / (2 * (2 - lr))
    print(f"lr {lr:5}: final loss ≈ {measured:.5f}, formula {floor:.5f}")
decaying = noisy_descent(1 / np.arange(1, 3001))
print(f"decaying: final loss ≈ {decaying[-1]:.5f}")

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Decay gives fast progress first, and a low floor later"}] tags=["hide-input", "slide"]
# @title Plot the four simulations
fig, ax = plt.subplots(figsize=(6.4, 3.8))
made = np.arange(1, 3001)
for lr, losses in steady.items():
    (line,) = ax.loglog(made, losses, linewidth=1.3)
    floor = lr / (2 * (2 - lr))
    ax.axhline(floor, xmax=0.8, color=line.get_color(), linestyle=":", lw=1)
    ax.text(3500, floor, rf"$\eta = {lr}$", va="center")
ax.loglog(made, decaying, color=plots.INK, linestyle="--", linewidth=1.3)
ax.text(3500, decaying[-1], r"$\eta = 1/(t+1)$", va="center")
ax.set(xlabel="number of updates", ylabel="mean loss")
ax.set(xlim=(1, 20_000), xticks=[1, 10, 100, 1000])
plots.show(
    "Each constant rate levels off at its noise floor, lower and later for "
    "smaller learning rates. With a decaying learning rate the loss keeps "
    "falling."
)

# %% [markdown]
# Each constant learning rate stops improving at its dotted line, the predicted noise floor. The large one gets there
# quickly, but its floor is high. The small one has a low floor, but is slow. The decaying learning rate is better than
# all three at every update. Its large early steps bring it near the minimum quickly, and its small late steps average
# out the noise. This is why we use learning-rate decay.
#
# The variance $s^2$ of a mini-batch gradient is proportional to $1/B$
# ([chapter 9](09_gradient_accumulation.ipynb#Batch-size-and-gradient-noise)). So the noise floor depends on $\eta/B$,
# and a growing batch size can replace a decaying learning rate (exercise 10.6).

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    for eta, curve in steady.items():
        ratio = curve[-1000:].mean() * 2 * (2 - eta) / eta
        claim(f"measured / predicted floor at {eta}", ratio, 0.94, 1.06)
        claim(f"decay is below {eta} at every update", decaying < curve)
    claim("final loss with decay, times 2T", decaying[-1] * 6000, 0.87, 1.13)

# %% [markdown]
# ## Common learning-rate schedules
#
# A network has many different curvatures, and $1/(t+1)$ falls too early for the directions in which the curvature is
# small. Practical schedules stay high for longer. Each multiplies a **peak learning rate** by a factor that depends on
# the update number $t$.
#
# - **Step decay** keeps the factor constant for a while and then cuts it. Ours multiplies it by 0.3 after each quarter
#   of the run.
# - **Exponential decay** makes a small cut at every update. Ours ends at 3% of the peak.
# - **Cosine decay**, or cosine annealing, follows half a cosine wave from 1 to 0.
# - A **warm-up** first raises the learning rate from near zero. Large steps are most dangerous at the beginning, when
#   Adam's averages come from only a few batches. Ours takes the first 10% of the updates, and can be followed by a
#   constant learning rate or by a decay.
# - **One-cycle** rises for 30% of the run, and then falls to almost zero.


# %%
def step_decay(t, T):
    return 0.3 ** (t // (T // 4))


def exponential(t, T):
    return 0.03 ** (t / T)


def cosine(t, T):
    return (1 + math.cos(math.pi * t / T)) / 2


def warmup(t, T):
    return min((t + 1) / (T // 10), 1.0)


def warmup_cosine(t, T):
    rise = T // 10
    return warmup(t, T) if t < rise else cosine(t - rise, T - rise)


def one_cycle(t, T):
    peak, first, last = 0.3 * T - 1, 1 / 25, 1 / 250_000  # PyTorch's defaults
    if t <= peak:
        return 1 + (first - 1) * cosine(t, peak)
    return last + (1 - last) * cosine(t - peak, T - 1 - peak)


# %% [markdown]
# ### Schedulers in the training loop
#
# PyTorch has a scheduler for each of these. Here is warm-up with cosine decay, a very common choice. `LinearLR` does
# the warm-up, from the factor `1 / rise` up to 1. `CosineAnnealingLR` does the decay, and `SequentialLR` changes from
# the first to the second after `rise` calls. This time we
# call `scheduler.step()` after every update, so all lengths are counted in updates.

# %% slides=[{"lines": ["epochs = 8", "scheduler.step()"], "title": "Warm-up with cosine decay in PyTorch"}] tags=["slide"]
torch.manual_seed(0)
model = mlp(SIZES).to(device)
optimizer = optim.Adam(model.parameters(), lr=0.05)  # the peak learning rate

epochs = 8
T = epochs * len(train_loader)
rise = T // 10
up = lr_scheduler.LinearLR(optimizer, 1 / rise, total_iters=rise - 1)
down = lr_scheduler.CosineAnnealingLR(optimizer, T_max=T - rise)
scheduler = lr_scheduler.SequentialLR(optimizer, [up, down], milestones=[rise])

used_lrs = []
for epoch in range(1, epochs + 1):
    model.train()
    for x, y in train_loader:
        x, y = x.to(device), y.to(device)
        optimizer.zero_grad()
        loss_fn(model(x), y).backward()
        used_lrs.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    loss = validate(model)
    print(f"epoch {epoch}: lr {used_lrs[-1]:.4f}, validation loss ≈ {loss:.3f}")

# %% [markdown]
# Each line shows the learning rate of the epoch's last update. After the warm-up it falls smoothly to zero. For another
# schedule, change only the scheduler. These are the ones that match our functions, all
# from `torch.optim.lr_scheduler`:
#
# - step decay: `StepLR(optimizer, step_size=T // 4, gamma=0.3)`
# - exponential decay: `ExponentialLR(optimizer, gamma=0.03 ** (1 / T))`
# - cosine decay: `CosineAnnealingLR(optimizer, T_max=T)`
# - one-cycle: `OneCycleLR(optimizer, max_lr=0.05, total_steps=T)`. By default it also varies the momentum. Pass
#   `cycle_momentum=False` to vary only the learning rate, as we do.
# - any function of your own: `LambdaLR(optimizer, lambda t: warmup(t, T))`


# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Schedules differ in how they rise and how they fall"}] tags=["hide-input", "slide"]
# @title Plot our functions, and the learning rates from PyTorch's schedulers
def lrs_from(scheduler_class, **arguments):
    optimizer = optim.SGD([torch.zeros(1)], lr=0.05)
    scheduler, lrs = scheduler_class(optimizer, **arguments), []
    for _ in range(T):
        lrs.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return lrs


cycle = {"max_lr": 0.05, "total_steps": T, "cycle_momentum": False}
from_pytorch = {
    step_decay: lrs_from(lr_scheduler.StepLR, step_size=T // 4, gamma=0.3),
    exponential: lrs_from(lr_scheduler.ExponentialLR, gamma=0.03 ** (1 / T)),
    cosine: lrs_from(lr_scheduler.CosineAnnealingLR, T_max=T),
    warmup: lrs_from(lr_scheduler.LambdaLR, lr_lambda=lambda t: warmup(t, T)),
    warmup_cosine: used_lrs,
    one_cycle: lrs_from(lr_scheduler.OneCycleLR, **cycle),
}
titles = ["step decay", "exponential decay", "cosine decay"]
titles += ["warm-up", "warm-up, cosine", "one-cycle"]
fig, panels = plt.subplots(2, 3, figsize=(7.4, 4.2), sharex=True, sharey=True)
by_hand, dots = {}, np.arange(50, T, 100)
for ax, title, (schedule, lrs) in zip(
    panels.flat, titles, from_pytorch.items()
):
    by_hand[schedule] = [0.05 * schedule(t, T) for t in range(T)]
    ax.plot(by_hand[schedule], label="our function")
    ax.plot(dots, np.take(lrs, dots), "o", ms=4, label="PyTorch's scheduler")
    ax.set(title=title, xticks=[0, 800, 1600], yticks=[0, 0.025, 0.05])
fig.supxlabel("update", fontsize=10.5)
fig.supylabel("learning rate", fontsize=10.5)
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2)
plots.show(
    "The learning rate at each update for six schedules. Three start at the "
    "peak, and three rise to it first. PyTorch's values lie on our curves."
)

# %% [markdown]
# PyTorch's values lie on our curves, so we can use our functions with `fit_many` in the experiments below.
#
# ### Reducing the learning rate on a plateau
#
# All those schedules are fixed in advance. **Reduce on plateau** watches the validation loss instead, and cuts the
# learning rate when the loss stops falling. It does not need to know the length of the run. You call its `step` after
# each validation, and pass the loss. With `patience=0` and `threshold=0`, it cuts after every epoch that does not reach
# a new lowest loss.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    for function, values in from_pytorch.items():
        error = np.abs(np.subtract(values, by_hand[function])).max()
        claim(f"{function.__name__} against PyTorch", error, high=1e-12)
    claim("final validation loss", loss, 0.15, 0.22)

# %%
torch.manual_seed(0)
model = mlp(SIZES).to(device)
optimizer = optim.Adam(model.parameters(), lr=0.05)
scheduler = lr_scheduler.ReduceLROnPlateau(
    optimizer, factor=0.3, patience=0, threshold=0
)

plateau_run = []
for epoch in range(1, 9):
    lr = optimizer.param_groups[0]["lr"]
    train_one_epoch(model, optimizer)
    loss = validate(model)
    scheduler.step(loss)
    plateau_run.append((lr, loss))
    print(f"epoch {epoch}: lr ≈ {lr:.4f}, validation loss ≈ {loss:.3f}")

# %% [markdown]
# Whenever the validation loss is not a new minimum, the next line has a smaller learning rate. In a longer run you
# would allow a few such epochs before a cut (exercise 10.5).
#
# ### Lab: a race down the valley
#
# The lab runs the five optimizers, with four schedules, in our valley with curvatures 1 and 100. "Diagonal" is the same
# valley rotated by 45 degrees, and "winding" is a curved one. The noisy gradient has an error with $s = 2$ in each
# entry. The learning rates are not tuned, so the lab shows how each method behaves, and not which is best.
#
# **Predict.** Which optimizers are affected when the valley is rotated? Which one diverges if all the learning rates
# are 10% larger? With momentum, does decay give a lower final loss than a constant learning rate?

# %%
from mlpcourse import show_lab

show_lab("race")  # a still picture; add live=True to play the lab here

# %% [markdown]
# <details><summary>What the lab shows</summary>
#
# SGD and momentum have exactly the same losses in the diagonal valley, because their paths rotate with it. The other
# three are slower there: RMSprop and Adam end with a far higher loss than in the straight valley, and Adadelta with a
# slightly higher one. They scale each parameter separately, which does not help when the steep direction is a
# mixture of both parameters.
#
# An increase of 10% takes SGD's learning rate to 0.0209, above the bound of $2/100$. In the straight and diagonal
# valleys, only SGD diverges.
#
# Under **Compare**, choose "schedules".
# With momentum and the exact gradient, the constant learning rate ends lowest in the straight valley, because there is
# no noise to average out. With the noisy gradient it stops at its noise floor, and all three decaying schedules end
# lower. Now choose SGD as the optimizer, and the constant learning rate is best again,
# because SGD is still far from the minimum when
# its learning rate is cut. Decay helps only when the run is already near a minimum.
#
# </details>

# %% [markdown] slides=[{"text": ["Warm-up with cosine", "Predict."]}] tags=["slide"]
# ## Warm-up and decay, alone and together
#
# Warm-up with cosine decay makes two changes at once. Which of them helps? The effect of one may depend on the other,
# so we must try all four combinations. Each uses Adam and gets its own tuned peak learning rate. The differences
# may be small, and a badly tuned learning rate could hide or exaggerate them, so we use more seeds than before.
#
# **Predict.** Which helps more on its own, warm-up or decay? Will the gain from both be the sum of the two gains?

# %%
more_seeds = {"n_sweep": 15, "n_test": 60}
four = {
    "constant": study(0.004, **more_seeds),
    "warm-up only": study(0.004, schedule=warmup, **more_seeds),
    "cosine only": study(0.008, schedule=cosine, **more_seeds),
    "warm-up, cosine": study(0.008, schedule=warmup_cosine, **more_seeds),
}

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Decay helps more than warm-up, and both together are best"}] tags=["hide-input", "slide"]
# @title Plot the four sweeps, and print the test results
ax = plot_sweeps(four, "peak learning rate", top=0.33)
ax.set_xticks(ticks := 0.004 * 2.0 ** np.arange(7), [f"{t:g}" for t in ticks])
ax.minorticks_off()
plots.show(
    "Validation loss against the peak learning rate. The two curves without "
    "decay are close together. The two with decay have lower minima, at larger "
    "learning rates, and the one with warm-up is lowest."
)
print_table(four)
neither, warm, decay, both = (r["loss"] for r in four.values())
print("\nchange in test loss")
report("  from decay alone         ", decay, neither)
report("  from warm-up alone       ", warm, neither)
report("  from warm-up, given decay", both, decay)
report("  third line minus second  ", both - decay, warm - neither)

# %% [markdown]
# Decay alone lowers the test loss clearly, and warm-up alone helps much less. The two together are best. The last line
# shows that warm-up helps more when we also use decay, so the gain from both is somewhat larger than the sum of the
# separate gains. We say that the two changes **interact**. If we had tested warm-up only together with decay, we would
# have overestimated what it does alone.
#
# The figure suggests the reason. Without decay, a large learning rate ends at a high noise floor, with or without
# warm-up. So the best learning rate is small, and there warm-up matters less. Decay lowers the noise floor at the end,
# which allows a larger peak. At that larger peak, the first updates can make some hidden units permanently inactive.
# Warm-up reduces this, as [a later section](#Going-deeper:-what-warm-up-and-decay-change-during-training) shows.
#
# The figure also shows why each method needs its own learning rate. At 0.008, cosine decay is worse than a constant
# learning rate, because it slows down too early. At 0.064 it is far better.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    for key, r in four.items():
        claim(f"{key}: position in its sweep", r["sweep"].argmin(), 1, 4)
    claim("decay alone", difference(decay, neither), -0.04, -0.008)
    claim("warm-up alone", difference(warm, neither).mean, -0.013, 0.002)
    claim(
        "decay alone minus warm-up alone", difference(decay, warm).high, high=0
    )
    claim("warm-up, given decay", difference(both, decay).high, high=-0.005)
    claim("interaction", difference(both - decay, warm - neither).high, high=0)
    flat, only_warm, only_cos, warm_cos = four.values()
    claim("decay allows a larger peak", warm_cos["lr"] > only_warm["lr"])
    claim(
        "cosine - constant at 0.008",
        only_cos["sweep"][0] - flat["sweep"][1],
        low=0.015,
    )
    claim(
        "cosine - constant at 0.064",
        only_cos["sweep"][3] - flat["sweep"][4],
        high=-0.03,
    )
    claim(
        "warm-up only, 0.064 - best",
        only_warm["sweep"][4] - only_warm["sweep"].min(),
        low=0.015,
    )

# %% [markdown]
# ## Schedules compared
#
# Does the shape of the decay matter? We run the same study for the other schedules, and use the first 30 seeds of the
# studies that we already have.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Run the study for the other schedules, and plot the test losses
from mlpcourse import fit


class Plateau:
    """ReduceLROnPlateau(factor=0.3, patience=0), as a schedule for `fit`."""

    def __init__(self):
        self.factor, self.best = 1.0, math.inf

    def __call__(self, t, T):
        return self.factor

    def step(self, loss):
        if loss >= self.best:
            self.factor *= 0.3
        self.best = min(self.best, loss)

    def on_epoch(self, model, history):
        self.step(history.valid_loss[-1])


def fit_on_plateau(models, train, lr, seed, **options):
    for i, model in enumerate(models):  # each model has its own schedule
        plateau = Plateau()
        options |= {"schedule": plateau, "on_epoch": plateau.on_epoch}
        fit(model, train, valid, lr=lr[i], seed=seed + i, **options)


def first_30(r):
    return r | {"models": r["models"][:30], "loss": r["loss"][:30]}


schedules = {
    "constant": first_30(four["constant"]),
    "plateau": study(0.008, trainer=fit_on_plateau),
    "step": study(0.008, schedule=step_decay),
    "exponential": study(0.008, schedule=exponential),
    "cosine": first_30(four["cosine only"]),
    "warm-up, cosine": first_30(four["warm-up, cosine"]),
    "one-cycle": study(0.008, schedule=one_cycle),
}
scores = {name: r["loss"] for name, r in schedules.items()}
plots.spread(scores, xlabel="test loss (lower is better)")
plots.show(
    "Test losses of 30 seeds for each schedule at its best peak learning rate. "
    "The two schedules with both warm-up and decay are lowest."
)
print_table(schedules)

# %% [markdown]
# Each dot is one seed, and each diamond is a mean with its 95% confidence interval. Step, exponential and cosine decay
# differ a little, but all three are better than the constant learning rate. A typical run with reduce on plateau is
# about as good as these three, so it is a useful choice when you do not know how long you will train.
#
# The two schedules with both warm-up and decay are best. Their shapes differ, but their losses are very
# close. So having both parts matters more than the exact shape.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    for key, r in schedules.items():
        claim(f"{key}: position in its sweep", r["sweep"].argmin(), 1, 4)
    shapes = [scores[key] for key in ("step", "exponential", "cosine")]
    claim(
        "range of the three decays", np.ptp(np.mean(shapes, axis=1)), high=0.018
    )
    claim(
        "each decay minus constant",
        [difference(s, scores["constant"]).high for s in shapes],
        high=0,
    )
    for key in ("warm-up, cosine", "one-cycle"):
        others = [*shapes, scores["plateau"]]
        claim(
            f"{key} minus the rest",
            [difference(scores[key], s).high for s in others],
            high=0,
        )
    claim(
        "the two best",
        difference(scores["one-cycle"], scores["warm-up, cosine"]),
        -0.01,
        0.01,
    )
    typical = np.median(scores["plateau"]) - np.median(shapes)
    claim("plateau minus the three decays", typical, -0.015, 0.015)
    replay = Plateau()
    for used, seen in plateau_run:
        claim("Plateau matches PyTorch", np.isclose(used, 0.05 * replay.factor))
        replay.step(seen)

# %% [markdown]
# ## When to step the scheduler
#
# A scheduler only counts how often you call `scheduler.step()`. Arguments such as `step_size` and `T_max` are numbers
# of calls, although PyTorch's documentation often calls them epochs. We stepped `StepLR` once an epoch and the cosine
# once an update, and both were correct, because their arguments matched the calls.
#
# With [gradient accumulation](09_gradient_accumulation.ipynb#The-training-loop-with-accumulation) there are three
# nested loops, and so three places for the call. The figure shows a `CosineAnnealingLR` with `T_max=50` in each place.
# The run has five epochs of 39 micro-batches, in groups of 4, which makes 50 updates.


# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "A scheduler counts calls, so step it after each update"}] tags=["hide-input", "slide"]
# @title Plot the learning rate for each place of scheduler.step()
def lrs_when_stepping(place):
    optimizer = optim.SGD([torch.zeros(1)], lr=0.1)
    scheduler, lrs = lr_scheduler.CosineAnnealingLR(optimizer, T_max=50), []
    for _ in range(5):
        for group in torch.arange(39).split(4):
            lrs.append(optimizer.param_groups[0]["lr"])
            optimizer.step()
            for _ in range(
                {"update": 1, "micro-batch": len(group)}.get(place, 0)
            ):
                scheduler.step()
        if place == "epoch":
            scheduler.step()
    return np.array(lrs)


fig, ax = plt.subplots(figsize=(6.4, 3.4))
stepped = {}
for place, style in (("update", "-"), ("micro-batch", "--"), ("epoch", "-.")):
    stepped[place] = lrs_when_stepping(place)
    ax.plot(stepped[place], linestyle=style, label=f"after each {place}")
ax.set(xlabel="update", ylabel="learning rate")
fig.legend(loc="outside upper center", ncols=3)
plots.show(
    "Stepped after each update, the cosine falls once. After each micro-batch, "
    "it falls and rises twice. After each epoch, it hardly changes."
)

# %% [markdown]
# Only the solid line is the intended schedule. With a call after each micro-batch, the learning rate reaches zero too
# early and then rises again, because `CosineAnnealingLR` does not stop at `T_max`. With a call after each epoch, it
# hardly changes. Neither mistake raises an error.
#
# A safe habit is to call `scheduler.step()` directly after each `optimizer.step()`, and to give all lengths in updates.
# If you call it before, the first value of the schedule is skipped. When you save a run to continue it later, save
# `scheduler.state_dict()` together with the optimizer's.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    intended = [0.1 * cosine(t, 50) for t in range(50)]
    claim(
        "by update, the intended schedule",
        np.allclose(stepped["update"], intended),
    )
    claim(
        "by micro-batch, early minimum",
        stepped["micro-batch"][:15].min(),
        high=1e-3,
    )
    claim("by micro-batch, last value", stepped["micro-batch"][-1], low=0.08)
    claim("by epoch", stepped["epoch"], 0.098, 0.1)

# %% [markdown] slides=[{"text": ["A recipe found", "It uses StepLR(step_size=50,", "One version starts", "Predict."]}] tags=["slide"]
# ## A common recipe: step decay with a minimum
#
# A recipe found in tutorials trains with Adam on 400 examples, one at a time, for five epochs. It uses
# `StepLR(step_size=50, gamma=0.9)`, and enforces a minimum learning rate by writing to `param_groups`. One version
# starts at 0.1 with a minimum of 0.0008, and another starts at 0.01 with a minimum of 0.008. We run both on the rings
# data of [chapter 6](06_training_in_pytorch.ipynb#A-first-training-program).
#
# **Predict.** There are only five epochs, and `step_size` is 50. Will the learning rate change at all? Which version
# will reach its minimum?

# %%
from mlpcourse import rings

points = rings(400)
loader = DataLoader(TensorDataset(*points), batch_size=1, shuffle=True)


def common_recipe(lr, min_lr):
    torch.manual_seed(0)
    model, lrs = mlp([2, 16, 2]), []
    optimizer = optim.Adam(model.parameters(), lr=lr)
    scheduler = lr_scheduler.StepLR(optimizer, step_size=50, gamma=0.9)
    for _ in range(5):
        for x, y in loader:
            optimizer.zero_grad()
            loss_fn(model(x), y).backward()
            lrs.append(optimizer.param_groups[0]["lr"])
            optimizer.step()
            scheduler.step()
            if optimizer.param_groups[0]["lr"] < min_lr:
                optimizer.param_groups[0]["lr"] = min_lr
    above = sum(value > min_lr for value in lrs)
    print(f"from {lr}: {above} of {len(lrs)} updates are above the minimum")
    return lrs


from_high = common_recipe(lr=0.1, min_lr=0.0008)
from_low = common_recipe(lr=0.01, min_lr=0.008)

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Both decay, and only the second reaches its minimum"}] tags=["hide-input", "slide"]
# @title Plot the learning rates of both versions
versions = {0.1: (0.0008, from_high), 0.01: (0.008, from_low)}
fig, ax = plt.subplots()
for lr, (min_lr, lrs) in versions.items():
    label = f"from {lr}, with a minimum of {min_lr}"
    (line,) = ax.semilogy(lrs, label=label, drawstyle="steps-post")
    ax.axhline(min_lr, color=line.get_color(), linestyle=":", linewidth=1)
ax.text(20, 0.00086, "this minimum is never reached", fontsize=9.5)
arrow = {"arrowprops": {"arrowstyle": "->"}, "fontsize": 9.5}
ax.annotate("the decay ends here", (150, 0.0078), (150, 0.0035), **arrow)
ax.set(xlabel="update (400 in each epoch)", ylabel="learning rate")
ax.set_xticks(range(0, 2001, 400))
ax.legend()
plots.show(
    "One version falls in 39 small cuts and stays above its minimum. The other "
    "reaches its minimum after three cuts."
)

# %% [markdown]
# The scheduler steps after every example, so `step_size=50` means 50 updates, and there are eight cuts in each epoch.
# The first version ends at $0.1 \times 0.9^{39}$, about twice its minimum, so the code for the minimum does nothing. In
# the second version, the third cut would give $0.01 \times 0.9^3 = 0.00729$, which is below its minimum. So the decay
# ends after 150 updates, and the learning rate is constant for the rest of the run.
#
# Writing to `param_groups` also hides the minimum from the scheduler, so `scheduler.get_last_lr()` can report a value
# that is never used. It is clearer to put the minimum into the schedule, for example with `LambdaLR` and `max`. Does
# the decay help in either version? We train 20 seeds with and without it, and score them on new points.


# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Train both versions with and without their decay
def with_minimum(t, T, lowest_factor):
    return max(0.9 ** (t // 50), lowest_factor)


new_points, recipe_losses, recipe_lrs = rings(4000, seed=1), {}, {}
print("change in loss from the decay")
for lr, (min_lr, _) in versions.items():
    with_decay = partial(with_minimum, lowest_factor=min_lr / lr)
    recipe_losses[lr] = []
    for schedule in (None, with_decay):
        models = [mlp([2, 16, 2], seed=seed) for seed in range(20)]
        options = {"epochs": 5, "batch_size": 1, "seed": 0}
        runs = fit_many(models, points, lr=lr, schedule=schedule, **options)
        recipe_losses[lr].insert(0, losses_on(new_points, models))
    recipe_lrs[lr] = runs[0].lr
    report(f"  from {lr:4}", *recipe_losses[lr])

# %% [markdown]
# Single examples give very noisy gradients, so a constant learning rate of 0.1 has a high noise floor, and the decay of
# the first version helps a lot. The short decay of the second version has a far smaller effect. Both versions give a
# usable model, so their faults are easy to miss. A plot of the learning rate shows them immediately.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    for eta, (_minimum, values) in versions.items():
        claim(
            "fit_many used the recipe's values",
            np.allclose(recipe_lrs[eta], values),
        )
        claim("loss with the decay", recipe_losses[eta][0].mean(), high=0.15)
    claim("last value from 0.1", from_high[-1] / 0.0008, 2, 2.1)
    claim("decay from 0.1", difference(*recipe_losses[0.1]).high, high=-0.1)
    claim(
        "decay from 0.01", difference(*recipe_losses[0.01]).mean, -0.02, 0.006
    )

# %% [markdown]
# ## What to do in practice
#
# - Start with Adam or AdamW, a warm-up over the first 10% of the updates, and cosine decay to zero. `OneCycleLR` is one
#   line of code and did equally well here. With the course's `fit`, pass `schedule=mlpcourse.cosine(warmup=0.1)`.
# - Spend your effort on the peak learning rate. Run a range test, and then sweep by factors of two. Tune again when you
#   change the optimizer, the schedule or the batch size.
# - If the loss jumps up early in training, lower the peak or lengthen the warm-up. If it stays at one noisy level, add
#   decay. If the validation loss rises while the training loss falls, the problem is overfitting, and you need
#   [chapter 12](12_generalization.ipynb#Regularization).
#
# ## Going deeper: curvature on real data
#
# We can test the stability bound on the digits. A linear model with squared error has an exactly quadratic loss,
# $\lVert X\mathbf{w} - \mathbf{y} \rVert^2/n$. Here $X$ holds the inputs and a column of ones for the bias. The
# gradient is $2X^\top(X\mathbf{w} - \mathbf{y})/n$, and differentiating again gives the Hessian, $2X^\top X/n$. We
# train the model to predict whether a digit is a zero, with learning rates just below and just above the bound.

# %%
X = torch.cat([train.x[:2000], torch.ones(2000, 1)], dim=1).double()
is_zero = (train.y[:2000] == 0).double()
curvatures = torch.linalg.eigvalsh(2 * X.T @ X / len(X))
bound = 2 / curvatures.max()

final_loss = {}
for fraction in (0.98, 1.02):
    w = torch.zeros(50, dtype=torch.float64)
    for _ in range(300):
        w -= fraction * bound * 2 * X.T @ (X @ w - is_zero) / len(X)
    final_loss[fraction] = (X @ w - is_zero).square().mean().item()
    print(f"{fraction:4.0%} of the bound: loss ≈ {final_loss[fraction]:.3g}")

curvature_ratio = curvatures.max() / curvatures.median()
print(f"largest curvature / median curvature ≈ {curvature_ratio:.0f}")

# %% [markdown]
# A change of 4% in the learning rate separates a good fit from divergence. A network's curvature changes during
# training, so its limit is less sharp, but the large batches of
# [chapter 9](09_gradient_accumulation.ipynb#The-linear-scaling-rule) met a limit of this kind. The last line shows that
# even this simple problem is ill-conditioned.
#
# On a parabola, the learning rate $1/h$ reaches the minimum in one update. **Newton's method** does this in all
# directions at once, by multiplying the gradient by the inverse of the Hessian. Methods that use the curvature are
# called **second-order methods**. They are rare in deep learning, because a million parameters give a Hessian with
# $10^{12}$ entries. `optim.LBFGS` approximates it from recent gradients, and can use a **line search**, which tries
# several step sizes along the direction. It works best on small problems with full-batch gradients.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("loss just below the bound", final_loss[0.98], 0.02, 0.05)
    claim("loss just above the bound", final_loss[1.02], low=1e6)
    claim("largest / median curvature", curvature_ratio, low=100)

# %% [markdown]
# ## Going deeper: how decay averages the noise
#
# Why did $\eta = 1/(t+1)$ work so well on the noisy parabola? Put it into the update, with $h = 1$, and multiply both
# sides by $t + 1$:
#
# $$
# (t + 1)\,\theta_{t+1} = t\,\theta_t - e_t .
# $$
#
# Each update subtracts one error from the product $t\,\theta_t$, which starts at zero. So after $T$ updates, $\theta_T$
# is minus the mean of all $T$ errors. Its variance is $s^2/T$, and the average loss is $s^2/(2T)$. For 3,000 updates
# this is 0.00017, close to what the simulation printed. This schedule is called **inverse time decay**. You will also
# meet decay in proportion to $1/\sqrt{t}$, and linear decay to zero.
#
# ## Going deeper: what warm-up and decay change during training
#
# To see the two effects separately, we now give several schedules the same peak learning rate, 0.064. This is too large
# for a constant schedule. We record the validation loss after each epoch, for ten seeds.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Train five schedules from the same peak, and plot three of them
same_peak, curves = {}, {}
for name, schedule in (
    ("constant", None),
    ("step", step_decay),
    ("cosine only", cosine),
    ("warm-up only", warmup),
    ("warm-up, cosine", warmup_cosine),
):
    same_peak[name] = [mlp(SIZES, seed=seed) for seed in range(200, 210)]
    options = {"epochs": 8, "batch_size": 100, "lr": 0.064, "seed": 200}
    runs = fit_many(same_peak[name], train, valid, schedule=schedule, **options)
    curves[name] = np.array([run.valid_loss for run in runs])

fig, ax = plt.subplots()
for name, marker in (
    ("constant", "o"),
    ("step", "^"),
    ("warm-up, cosine", "v"),
):
    plots.band(curves[name], label=name, marker=marker, ax=ax)
ax.axvline(2, color=plots.GREY, linestyle=":", linewidth=1)
ax.text(2.08, 0.172, "step decay's first cut", fontsize=9.5)
ax.set(xlabel="epoch", ylabel="validation loss", ylim=(0.165, 0.42))
ax.legend()
plots.show(
    "Validation loss by epoch, from the same peak learning rate. Step decay "
    "falls below the constant schedule at its first cut. Warm-up with cosine "
    "decay ends lowest."
)

# %% [markdown]
# The lines are medians, and the bands are ranges. This is the noise floor in a real network. For two epochs, the
# constant schedule and step decay are the same run. One epoch after its first cut, step decay is clearly lower. Warm-up
# with cosine decay keeps its learning rate high for longer. It looks worse than step decay at epoch 3, but it ends
# lowest. So do not judge a schedule before the end of its run.
#
# And why does warm-up help? A large early update can make a ReLU's input negative for every example. The
# unit then gets no gradient, and may never recover. We count these
# [dead units](02_hidden_layers.ipynb#Sigmoid,-tanh,-ReLU-and-ELU) in the networks that we just trained,
# which are stored in `same_peak`.


# %%
@torch.no_grad()
def dead_units(model):
    hidden = model[:2](train.x)  # the first linear layer and its ReLU
    return (hidden.amax(dim=0) == 0).sum().item()


dead = {}
for name in ("constant", "cosine only", "warm-up only", "warm-up, cosine"):
    dead[name] = [dead_units(model) for model in same_peak[name]]
    print(f"{name:15} ≈ {np.mean(dead[name]):4.1f} dead units of 32")

# %% [markdown]
# Decay hardly changes the number of dead units, but warm-up reduces it. This is a likely reason why warm-up helps here.
# Our hidden layer is small, so a wider network may gain less.
# [Chapter 11](11_initialization.ipynb#Saturated-and-dead-units) studies dead units in more detail.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    flat, cut, warm_cos = (
        curves[k] for k in ("constant", "step", "warm-up, cosine")
    )
    claim("the first two epochs agree", np.allclose(flat[:, :2], cut[:, :2]))
    claim(
        "step minus constant, epoch 3",
        difference(cut[:, 2], flat[:, 2]).high,
        high=0,
    )
    claim(
        "warm-up, cosine minus step, epoch 3",
        np.median(warm_cos[:, 2]) - np.median(cut[:, 2]),
        low=0,
    )
    claim(
        "warm-up, cosine minus step, epoch 8",
        difference(warm_cos[:, 7], cut[:, 7]).high,
        high=0,
    )
    claim("dead units with cosine decay", np.mean(dead["cosine only"]), 5, 14)
    claim(
        "change from decay",
        difference(dead["cosine only"], dead["constant"]).mean,
        -1,
        1,
    )
    claim(
        "change from warm-up",
        difference(dead["warm-up, cosine"], dead["cosine only"]).high,
        high=0,
    )
    claim(
        "change from warm-up alone",
        difference(dead["warm-up only"], dead["constant"]).high,
        high=0,
    )

# %% [markdown] slides=[{"text": ["A quadratic loss", "After many updates,", "Write best_lr(curvatures), which", "It helps to"]}] tags=["slide"]
# ## Summary
#
# - On a quadratic loss, gradient descent is stable for learning rates below $2/h_{\max}$, and is slow in directions of
#   much smaller curvature. Momentum helps by adding up gradients, RMSprop and Adadelta by scaling each parameter's
#   step, and Adam by doing both.
# - Every optimizer and schedule has its own best learning rate, so tune it before you compare them.
# - Gradient noise creates a floor under the loss, proportional to $\eta/B$. Decay lowers the floor, and still allows
#   large steps early in training.
# - In our study, decay alone helped clearly and warm-up alone helped less. Together they helped more than the sum of
#   their separate gains.
# - A scheduler counts calls of its `step`. Match its arguments to the calls, and plot the learning rates that were
#   really used.
#
# ## Further reading
#
# - Sutskever and others (2013), [On the Importance of Initialization and Momentum in Deep
#   Learning](https://www.cs.toronto.edu/~hinton/absps/momentum.pdf), study momentum and Nesterov momentum in networks.
#   The two methods come from Polyak (1964) and Nesterov (1983).
# - The adaptive methods come from Duchi, Hazan and Singer (2011), [Adaptive Subgradient Methods for Online Learning and
#   Stochastic Optimization](https://jmlr.org/papers/v12/duchi11a.html) (AdaGrad); Hinton's
#   [lecture slides](https://www.cs.toronto.edu/~tijmen/csc321/slides/lecture_slides_lec6.pdf) (RMSprop); Zeiler (2012),
#   [ADADELTA: An Adaptive Learning Rate Method](https://arxiv.org/abs/1212.5701); and Kingma and Ba (2014),
#   [Adam: A Method for Stochastic Optimization](https://arxiv.org/abs/1412.6980).
# - Smith (2015), [Cyclical Learning Rates for Training Neural Networks](https://arxiv.org/abs/1506.01186), proposes the
#   range test. Smith and Topin (2017), [Super-Convergence](https://arxiv.org/abs/1708.07120), describe one-cycle.
# - Loshchilov and Hutter (2016), [SGDR: Stochastic Gradient Descent with Warm
#   Restarts](https://arxiv.org/abs/1608.03983), introduce cosine decay. They repeat it several times in one run.
# - Kalra and Barkeshli (2024), [Why Warmup the Learning Rate?](https://arxiv.org/abs/2406.09405), find that the main
#   benefit of warm-up is to allow a larger peak learning rate.
# - Smith and others (2017), [Don't Decay the Learning Rate, Increase the Batch Size](https://arxiv.org/abs/1711.00489),
#   study the idea of exercise 10.6.
#
# ## Exercises
#
# ### Exercise 10.1: The best constant learning rate (warm-up)
#
# A quadratic loss has the given curvatures, a list of positive numbers. After many updates, the speed of gradient
# descent is set by its slowest direction, the one with the largest $\lvert 1 - \eta h \rvert$. Write
# `best_lr(curvatures)`, which returns the $\eta$ that makes this largest value as small as possible. It helps to sketch
# $\lvert 1 - \eta h \rvert$ against $\eta$ for a few values of $h$.


# %% tags=["exercise"]
def best_lr(curvatures):
    return ...  # your code here


check("10.1", best_lr)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# The multiplier $1 - \eta h$ falls as $h$ rises. So its largest absolute value belongs to the smallest or the largest
# curvature. A larger $\eta$ speeds up the direction with $h_{\min}$, but above $1/h_{\max}$ it slows down the direction
# with $h_{\max}$. At the best learning rate the two multipliers are equal and opposite:
# $1 - \eta h_{\min} = \eta h_{\max} - 1$. This gives $\eta = 2/(h_{\min} + h_{\max})$.
#
# With condition number $\kappa$, the multiplier is then $(\kappa - 1)/(\kappa + 1)$, which is about $1 - 2/\kappa$. In
# a narrow valley, the best learning rate is just below the stability bound.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def best_lr_solution(curvatures):
    return 2 / (min(curvatures) + max(curvatures))


check("10.1", best_lr_solution)

# %% [markdown]
# ### Exercise 10.2: Choose the decay factor (warm-up)
#
# You train on `n` examples for `epochs` epochs. Each update accumulates `k` micro-batches of `micro_size` examples, as
# in chapter 9, and a short last batch gets its own update. You step an `ExponentialLR` after every update. Write
# `decay_factor(ratio, n, micro_size, k, epochs)`. It returns the `gamma` for which the learning rate, after the
# scheduler's last step, is `ratio` times its initial value.


# %% tags=["exercise"]
def decay_factor(ratio, n, micro_size, k, epochs):
    return ...  # your code here


check("10.2", decay_factor)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Count the updates $T$, and round up in each epoch for the short last batch. Then $\gamma^T$ must equal the ratio, so
# $\gamma$ is its $T$-th root.
#
# The answer is very close to 1. For a ratio of 0.01 over 1,600 updates, it is about 0.997. If you copied `gamma=0.9`
# from code that steps once an epoch, the learning rate would reach that ratio after only 44 updates.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def decay_factor_solution(ratio, n, micro_size, k, epochs):
    updates = epochs * math.ceil(n / (micro_size * k))
    return ratio ** (1 / updates)


check("10.2", decay_factor_solution)

# %% [markdown]
# ### Exercise 10.3: Warm-up, stable, decay (core)
#
# Cosine decay must know the length of the run from the beginning. A **warmup-stable-decay** (WSD) schedule, also called
# a trapezoidal schedule, decays only at the end, so you can choose the length later. Write
# `trapezoid(t, total, rise, fall)`, which returns the factor for update `t`, counted from 0. Over the first `rise`
# updates it rises in equal steps from `1 / rise` to 1. Over the last `fall` updates it falls in equal steps from 1 to
# `1 / fall`. Between them it is 1.
#
# Then run `study(0.008, schedule=partial(trapezoid, rise=160, fall=480))`. How do the test losses in its entry `"loss"`
# compare with those of warm-up with cosine decay, which are in `scores["warm-up, cosine"]`?


# %% tags=["exercise"]
def trapezoid(t, total, rise, fall):
    return ...  # your code here


check("10.3", trapezoid)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# The factor is the lowest of three straight lines. The rising line is $(t + 1)/\text{rise}$. The falling line is the
# number of updates that remain, including this one, divided by `fall`. Neither end is zero, because an update with a
# learning rate of zero would not change the weights.
#
# In the study, the result is very close to warm-up with cosine decay. If you later want a longer run, you can continue
# from a checkpoint that you saved before the decay began.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def trapezoid_solution(t, total, rise, fall):
    return min((t + 1) / rise, 1, (total - t) / fall)


check("10.3", trapezoid_solution)

wsd = study(0.008, schedule=partial(trapezoid_solution, rise=160, fall=480))
report(
    "trapezoid minus warm-up, cosine", wsd["loss"], scores["warm-up, cosine"]
)

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell", "claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim(
        "trapezoid minus warm-up, cosine",
        difference(wsd["loss"], scores["warm-up, cosine"]),
        -0.012,
        0.012,
    )

# %% [markdown]
# ### Exercise 10.4: Nesterov momentum (core)
#
# **Nesterov momentum** updates the velocity in the usual way, and then looks one update ahead. Its direction is the
# velocity that the next update would have, if the next gradient were the same as this one. Write
# `nesterov(g, state, beta)` in the style of this chapter's rules. The checker compares it with
# `optim.SGD(..., nesterov=True)`.


# %% tags=["exercise"]
def nesterov(g, state, beta):
    return ...  # your code here


check("10.4", nesterov)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# After $\mathbf{v} \leftarrow \beta\mathbf{v} + \mathbf{g}$, one more update with the same gradient would give
# $\beta\mathbf{v} + \mathbf{g}$. Return that, but do not store it. For a constant gradient, the direction still
# approaches $\mathbf{g}/(1 - \beta)$. But the newest gradient now has weight $1 + \beta$, and the older ones are
# multiplied by $\beta$ once more. So the optimizer slows down sooner after it has passed the minimum.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def nesterov_solution(g, state, beta):
    state["v"] = beta * state["v"] + g
    return beta * state["v"] + g


check("10.4", nesterov_solution)

# %% [markdown]
# ### Exercise 10.5: Reduce on plateau, with patience (core)
#
# The validation loss is noisy, so in a long run one bad epoch should not cause a cut. Call an epoch bad if its loss is
# not lower than every earlier loss. `ReduceLROnPlateau` allows `patience` consecutive bad epochs. At the next one, it
# multiplies the learning rate by `factor`, and starts counting again from zero. Write
# `plateau_lrs(losses, lr, factor, patience)`, which returns a list with the learning rate after each loss.


# %% tags=["exercise"]
def plateau_lrs(losses, lr, factor, patience):
    return ...  # your code here


check("10.5", plateau_lrs)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Keep the lowest loss so far, and a count of bad epochs. A new lowest loss resets the count, and so does a cut. But a
# cut does not change the lowest loss. So one unusually low loss can cause many cuts after it. PyTorch's version has
# `min_lr` and `cooldown` to limit this, and a `threshold` below which an improvement does not count.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def plateau_lrs_solution(losses, lr, factor, patience):
    best, bad_epochs, lrs = math.inf, 0, []
    for loss in losses:
        if loss < best:
            best, bad_epochs = loss, 0
        else:
            bad_epochs += 1
        if bad_epochs > patience:
            lr, bad_epochs = lr * factor, 0
        lrs.append(lr)
    return lrs


check("10.5", plateau_lrs_solution)

# %% [markdown]
# ### Exercise 10.6: Increase the batch size instead (challenge)
#
# The noise floor depends on $\eta/B$. So multiplying the batch size by 4 should have the same effect as dividing the
# learning rate by 4. Test this with plain SGD. Start with a learning rate of 2 and a batch size of 100, and train in
# three phases of 6, 1 and 1 epochs. In one version, divide the learning rate by 4 at each new phase. In the other,
# multiply the batch size by 4.
#
# Use the seeds 100 to 129, and compare both versions with the tuned constant learning rate in
# `optimizers["SGD"]["loss"]`. How many updates does each version make? Plain SGD has no state, so each phase can be a
# new call to `fit_many`.

# %% tags=["exercise"]
# your code here

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Both versions are better than the constant learning rate, and the difference between them is much smaller than that
# gain. They see the same number of examples, but the growing batch needs only 63 updates for the last two phases, and
# not 400. This saves time if a large batch takes little longer than a small one, for example on a large GPU or with
# data parallelism. If you have to accumulate the larger batch, you save almost nothing, and learning-rate decay is
# simpler.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def train_in_phases(name, lrs, batch_sizes):
    models, updates = [mlp(SIZES, seed=seed) for seed in range(100, 130)], 0
    for phase, epochs in enumerate((6, 1, 1)):
        runs = fit_many(
            models,
            train,
            epochs=epochs,
            batch_size=batch_sizes[phase],
            optimizer=optim.SGD,
            lr=lrs[phase],
            seed=100 + 30 * phase,
        )
        updates += len(runs[0].lr)
    print(f"{name}: {updates} updates")
    return losses_on(test, models)


with_lr_decay = train_in_phases("decay", [2, 0.5, 0.125], [100, 100, 100])
with_growth = train_in_phases("growing batch", [2, 2, 2], [100, 400, 1600])
report("decay minus constant", with_lr_decay, optimizers["SGD"]["loss"])
report("growing batch minus decay", with_growth, with_lr_decay)

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell", "claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    for phased in (with_lr_decay, with_growth):
        gain = difference(phased, optimizers["SGD"]["loss"])
        claim("phases minus constant", gain.high, high=0)
    claim(
        "growing batch minus decay",
        difference(with_growth, with_lr_decay),
        -0.006,
        0.01,
    )
