# %% [markdown] slides=[{"text": ["Your program runs", "Is it correct?", "A bug in an", "A bug in a training"], "title": "Is this program correct?"}] tags=["slide"]
# # Debugging a network
#
# Your program runs to the end, prints a falling loss, and reports 85% accuracy. Is it correct? A bug in an ordinary
# program usually gives an error message or an absurd result. A bug in a training loop often gives neither, because
# gradient descent still lowers the loss as far as it can. The network only learns less well than it should, and it is
# easy to blame the data or the size of the model.
#
# In this chapter we learn to distinguish a bug from a hard problem. We start with a correct program and three quick
# checks. Then you diagnose twelve broken programs, grouped by symptom. After each attempt we ask `watch`, a helper that
# observes a training loop and reports the mistakes that it recognizes. If you have come here with a broken program of
# your own, start at the [troubleshooting tables](#Troubleshooting-tables).
#
# **You will be able to** check a new program before a long run, find the likely cause of a problem from the loss curve,
# trace a NaN to its source, recognize a score that is too good, and use `watch` on your own loop.
#
# **Builds on** the losses of [chapter 5](05_loss_functions.ipynb), the loop of
# [chapter 6](06_training_in_pytorch.ipynb), and chapters [10](10_learning_rate_decay.ipynb) and
# [11](11_initialization.ipynb). **Time:** about 80 minutes to read, under a minute to run. "Going deeper" adds about 20
# minutes, and the exercises about 75.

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

# %%
import math
import warnings

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from mlpcourse import accuracy, check, mlp, mnist, plots, predict, watch

plots.use_style()

# %% [markdown]
# ## A correct program
#
# The first step in debugging is to make the problem small, so that an experiment takes seconds. Most bugs are still
# there in the small version. We take 2,048 MNIST digits and a 784-32-10 network, and train for five epochs of 32
# mini-batches. The helper `mlp` builds the usual `nn.Sequential`, with layers named `linear1`, `act1` and `linear2`.

# %%
digits = mnist()
train_x, train_y = digits.train.x[:2048], digits.train.y[:2048]
valid_x, valid_y = digits.valid.x[:2000], digits.valid.y[:2000]


def make_model():
    return mlp([784, 32, 10])


def make_loader(x, y):
    return DataLoader(TensorDataset(x, y), batch_size=64, shuffle=True)


train_loader = make_loader(train_x, train_y)
loss_fn = nn.CrossEntropyLoss()


def train(
    model, loader=train_loader, loss_fn=loss_fn, optimizer=None, epochs=5
):
    """Train the model, and return the loss of every batch."""
    if optimizer is None:
        optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    model.train()
    losses = []
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            loss = loss_fn(model(x), y)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses


# %% [markdown]
# Each program in this chapter is a pair of functions: one builds a model, and the other trains it. The folded cell
# defines `run(name, build, train)`, which runs a program from five seeds, so that we do not confuse bad luck with a
# bug. It prints the mean loss of the last 32 training batches and the mean validation accuracy.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "A normal loss starts at ln C, and falls more and more slowly"}] tags=["hide-input", "slide"]
# @title Run the correct program from five seeds, and plot its loss
curves, scores = {}, {}


def final_loss(name):
    """The mean of the last 32 batches, which are one epoch of 2,048 digits."""
    return curves[name][:, -32:].mean()


def run(name, build, train):
    losses, accuracies = [], []
    for seed in range(5):
        torch.manual_seed(seed)
        model = build()
        losses.append(train(model))
        accuracies.append(accuracy(model, (valid_x, valid_y)))
    curves[name], scores[name] = np.array(losses), np.array(accuracies)
    loss, score = final_loss(name), scores[name].mean()
    print(f"{name}: training loss ≈ {loss:.3f}, accuracy ≈ {score:.1%}")


def draw(names, reference="correct", **options):
    """One panel for each program, with the correct program in grey."""
    sharey = "ylim" in options
    fig, panels = plt.subplots(1, len(names), figsize=(7, 3), sharey=sharey)
    median = np.median(curves[reference], axis=0)
    for ax, name in zip(panels, names):
        ax.plot(range(1, 161), median, color=plots.GREY, lw=1, label="correct")
        plots.band(curves[name], color=plots.RED, lw=1.2, label="broken", ax=ax)
        ax.axhline(math.log(10), color=plots.INK, ls=":", lw=1, label="ln 10")
        ax.set(title=f"Program {name}", xlabel="update", **options)
    panels[0].set_ylabel("loss of the batch")
    handles, labels = ax.get_legend_handles_labels()
    fig.legend(handles, labels, loc="outside lower center", ncols=3)


run("correct", make_model, train)

fig, ax = plt.subplots(figsize=(6.4, 3.2))
plots.band(curves["correct"], color=plots.BLUE, lw=1.2, ax=ax)
ax.axhline(math.log(10), color=plots.INK, ls=":", lw=1)
ax.text(160, 2.24, "ln 10: equal probabilities", ha="right", va="top")
ax.set(xlabel="update", ylabel="loss of the batch", ylim=(0, 2.5))
plots.show(
    "The loss of the correct program starts at ln 10, falls steeply, and then "
    "falls slowly towards zero."
)

# %% [markdown]
# This is a normal **loss curve**. The line is the median of the five runs, and the band covers all of them. The loss
# starts at the dotted line, falls quickly, and then falls more and more slowly. It is noisy because each batch holds
# different digits. When you debug, plot the loss of every batch. A mean over each epoch would hide the first updates,
# and also any pattern that repeats in each epoch.
#
# ### Watching a training loop
#
# To use `watch`, put your loop inside a `with` block. Put the evaluation there too, because some mistakes are made in
# it. Watching does not change the results. The report appears when the block ends. Each mistake that it reports is
# called a finding, and has a short name. `doctor.findings` lists them, with the most serious first. The helper
# `accuracy` evaluates a model in evaluation mode. The function `diagnose` runs any of our programs under `watch`. Its
# argument `train` is that program's own training function.

# %%
torch.manual_seed(0)
model = make_model()
with watch(model) as doctor:
    losses = train(model)
    accuracy(model, (valid_x, valid_y))
print("findings:", doctor.findings)


def diagnose(build, train):
    torch.manual_seed(0)
    model = build()
    with watch(model):
        train(model)


# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("loss in the last epoch", final_loss("correct"), 0.12, 0.26)
    claim("validation accuracy", scores["correct"].mean(), 0.875, 0.905)
    claim("first losses", curves["correct"][:, 0], 2.25, 2.37)
    falls = -np.diff(curves["correct"].reshape(5, 5, 32).mean(axis=(0, 2)))
    claim("the loss falls in every epoch", falls > 0)
    claim("it falls more and more slowly", np.diff(falls) < 0)
    claim("watch changes no loss", losses == curves["correct"][0])

# %% [markdown]
# ## Three sanity checks
#
# A **sanity check** is a quick test whose correct result you know in advance. Make these three before every long run.
# They test the data, the forward pass and the update, and they need no special tool. If you wrote a backward pass by
# hand, also make a [gradient check](03_backpropagation.ipynb#Gradient-checking).
#
# ### Look at one batch
#
# Look at the tensors exactly as they enter the model, after the loader and all the transforms. Print their shapes,
# dtypes and ranges. If you can draw the examples, draw them with their labels.

# %% slides=[{"show": ["figure"], "title": "First look at one batch, with its labels"}] tags=["slide"]
torch.manual_seed(0)
x, y = next(iter(train_loader))
print(f"x: {x.shape}, {x.dtype}, from {x.min()} to {x.max()}")
print(f"y: {y.shape}, {y.dtype}, from {y.min()} to {y.max()}")

plots.images(x[:10], titles=y[:10])
plots.show("Ten handwritten digits from one batch, each under its own label.")

# %% [markdown] slides=[{"text": ["An untrained network", "So its cross-entropy", "Predict."]}] tags=["slide"]
# The inputs are between 0 and 1, the labels start at 0, the classes are mixed, and each image matches its label. The
# last point may seem too obvious to check, but we will meet a bug that the other checks do not find.
#
# ### Check the initial loss
#
# An untrained network should give each of the $C$ classes a probability near $1/C$. So its cross-entropy should be near
# $-\ln(1/C) = \ln C$, which is 2.303 for ten classes.
#
# **Predict.** Suppose that we forget to divide the pixels by 255, or that we draw the weights from a standard normal
# distribution. Will the initial loss be a little higher than $\ln C$, or many times higher?


# %% slides=[{"show": ["output"], "text": ["An initial loss"], "title": "Both bugs make the initial loss many times higher"}] tags=["slide"]
def make_large_model():
    # init fills each weight matrix, and mlp then sets the biases to zero
    return mlp([784, 32, 10], init=nn.init.normal_)


torch.manual_seed(0)
normal_loss = loss_fn(make_model()(x), y).item()
raw_pixel_loss = loss_fn(make_model()(255 * x), y).item()
large_weight_loss = loss_fn(make_large_model()(x), y).item()
print(f"correct program      ≈ {normal_loss:.2f}")
print(f"pixels from 0 to 255 ≈ {raw_pixel_loss:.2f}")
print(f"large weights        ≈ {large_weight_loss:.2f}")

# %% [markdown]
# One forward pass shows both bugs. An initial loss far above $\ln C$ means that the logits are large, so the network is
# confident, and usually wrong, before it has learned anything. A loss far *below* $\ln C$ is also suspicious: either
# the model has already been trained, or the loss is not the one that you intended. In regression, a new network's
# outputs are near zero, so its mean squared error should be near the mean of $y^2$.
#
# ### Overfit one batch
#
# A network with 25,000 parameters can memorize 16 digits. So turn off any
# [regularization](12_generalization.ipynb#Regularization), and train on one small batch again and again. The loss
# should approach zero. If it does not, more data and more epochs will not help. We try the correct model, one that ends
# in a softmax, and one whose first layer is **frozen**, which means that its parameters are not updated.


# %%
def overfit_one_batch(model):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    same_batch = [(train_x[:16], train_y[:16])]  # so an epoch is one update
    return train(model, same_batch, optimizer=optimizer, epochs=400)


torch.manual_seed(0)
frozen = make_model()
frozen.linear1.requires_grad_(False)
one_batch = {
    "correct": overfit_one_batch(make_model()),
    "last softmax": overfit_one_batch(make_model().append(nn.Softmax(dim=1))),
    "frozen layer": overfit_one_batch(frozen),
}
for name, losses in one_batch.items():
    print(f"{name}: last loss ≈ {losses[-1]:.5f}")

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "A correct model can overfit one batch"}] tags=["hide-input", "slide"]
# @title Plot the three losses
fig, ax = plt.subplots(figsize=(6.4, 3.3))
for (name, losses), line in zip(one_batch.items(), ["-", "--", "-."]):
    ax.semilogy(range(1, 401), losses, ls=line, label=name)
ax.set(xlabel="update", ylabel="loss on the one batch", xlim=(0, 400))
fig.legend(loc="outside upper center", ncols=3)
plots.show(
    "On one batch the correct model's loss falls steeply, the softmax model's "
    "stays level, and the frozen model's falls slowly."
)

# %% [markdown]
# The correct model passes the check within 50 updates, and the model with a softmax clearly fails. The third model
# shows a limit of this check. One trainable layer is enough to memorize 16 examples slowly. So passing this check shows
# that *some* parameters learn, but not that all of them do.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("initial loss", normal_loss, 2.25, 2.37)
    claim("initial loss of raw pixels", raw_pixel_loss, low=5 * math.log(10))
    claim(
        "initial loss of large weights", large_weight_loss, low=5 * math.log(10)
    )
    claim("correct, after 50 updates", one_batch["correct"][49], 0, 0.01)
    claim("correct, at the end", one_batch["correct"][-1], 0, 1e-3)
    claim("last softmax", one_batch["last softmax"][-1], 1.46, 1.95)
    claim("frozen layer", one_batch["frozen layer"][-1], 0.01, 0.15)

# %% [markdown]
# ## The initial loss is too high
#
# ### Unscaled inputs
#
# Large inputs give large logits, and they also act like a high learning rate. If we multiply the inputs by $c$, the
# gradient of the first layer's weights grows about $c$ times. Each change in those weights also moves the
# pre-activations $c$ times as far. So under SGD the effect of an update grows by a factor of $c^2$, which is 65,025 for
# raw pixels. The fix is [feature scaling](08_spambase.ipynb#Feature-scaling). `watch` reports `unscaled-inputs`, also
# when you scale the training set and forget to scale the validation set.
#
# ### Initial weights that are too large
#
# Code that is written from scratch often draws its weights with `torch.randn`, whose standard deviation is 1. For a
# layer with 784 inputs, [Kaiming initialization](11_initialization.ipynb#Choosing-the-variance-of-the-weights) uses
# $\sqrt{2/784} = 0.05$. With weights that are 20 times too large, the network needs many updates only to make its
# logits small again. Here its loss is still above $\ln 10$ after five epochs. The finding is `large-init`. Like every
# report, this one gives the evidence and a fix.

# %%
run("large weights", make_large_model, train)
diagnose(make_large_model, train)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import difference

with claims() as claim:
    claim("last epoch", final_loss("large weights"), low=math.log(10))
    cost = difference(scores["correct"], scores["large weights"])
    claim("accuracy lost, low end of its interval", cost.low, low=0.1)

# %% [markdown]
# ## The loss does not decrease
#
# Each of the next three programs differs a little from the correct one.
#
# **Predict.** Find the bug in each before you read on. Two of the losses stay flat, and one falls for a few updates.
# Which one?


# %% slides=[{"lines": ["def train_a(model):", "return losses"], "title": "Program A"}, {"lines": ["def train_b(model):", "return losses"], "title": "Program B"}, {"lines": ["def make_model_c():", "return mlp([784, 32,"], "text": ["Find the bug"], "title": "Predict: programs A, B and C"}] tags=["slide"]
def train_a(model):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    losses = []
    for _ in range(5):
        for x, y in train_loader:
            loss = loss_fn(model(x), y)
            loss.backward()
            optimizer.zero_grad()
            optimizer.step()
            losses.append(loss.item())
    return losses


def train_b(model):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.5)
    losses = []
    for _ in range(5):  # halve the learning rate after each epoch
        for x, y in train_loader:
            optimizer.zero_grad()
            loss = loss_fn(model(x), y)
            loss.backward()
            optimizer.step()
            scheduler.step()
            losses.append(loss.item())
    return losses


def make_model_c():
    return mlp([784, 32, 10], init=nn.init.zeros_)


run("A", make_model, train_a)
run("B", make_model, train_b)
run("C", make_model_c, train)

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Only B falls, until its learning rate is almost zero"}] tags=["hide-input", "slide"]
# @title Plot the losses of programs A, B and C
draw("ABC", ylim=(0, 2.6))
plots.show(
    "Three flat loss curves. A and C stay at ln 10. B falls a little in its "
    "first updates and then stays level."
)

# %% [markdown]
# Programs A and C look alike, so we need more than the curves. An update needs a gradient, a step that uses this
# gradient, and a learning rate that is not zero. A quick test is to see which parameters have changed after training.
# Then we ask `watch` about programs A, B and C, in that order.


# %%
def changed_parameters(model, train):
    before = {name: p.clone() for name, p in model.named_parameters()}
    train(model)
    after = model.state_dict()
    return [name for name in before if not after[name].equal(before[name])]


print("changed in A:", changed_parameters(make_model(), train_a))
print("changed in C:", changed_parameters(make_model_c(), train))
diagnose(make_model, train_a)
diagnose(make_model, train_b)
diagnose(make_model_c, train)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("A, last epoch", final_loss("A"), 2.28, 2.34)
    claim("B, last epoch", final_loss("B"), 2.05, 2.2)
    claim(
        "B, after epoch 1",
        curves["B"][:, 32:64].mean() - final_loss("B"),
        -0.001,
        0.001,
    )
    claim("C, last epoch", final_loss("C"), 2.29, 2.31)

# %% [markdown] slides=[{"text": ["In program A", "It clears the", "Program B steps", "In program C", "Its weights and"], "title": "Each program breaks a different part of the update"}] tags=["slide"]
# ### Gradients that are never used
#
# In program A no parameter changed. It clears the gradients between `backward` and `step`, and an optimizer silently
# skips a parameter that has no gradient. The finding is `gradients-unused`. Other causes are a missing `step`, and
# `loss.backward` without its parentheses. Also check your indentation. If `backward` and `step` are outside the loop
# over batches, only the last batch of each epoch is used.
#
# ### A learning rate that is almost zero
#
# Program B [steps its scheduler](10_learning_rate_decay.ipynb#When-to-step-the-scheduler) after every batch, and not
# after every epoch. So the learning rates of all its updates add up to
# $\eta(1 + \tfrac12 + \tfrac14 + \dots) < 2\eta$, which is less than two normal updates. The finding is `lr-vanished`.
# Whenever you use a schedule, record `optimizer.param_groups[0]["lr"]` and plot it.
#
# ### Symmetric initialization
#
# In program C only the last bias changed. Its weights and biases start at zero, so the hidden activations are zero. A
# weight's gradient is
# [its input times its unit's error](03_backpropagation.ipynb#Gradients-for-the-weights-and-biases), so the second
# layer's weights get no gradient. The errors pass back through those zero weights, so the first layer gets none either.
# With another constant the weights could change, but
# [all hidden units would stay equal](11_initialization.ipynb#Symmetry-breaking). Both cases are `symmetric-init`.
#
# ### Dead and saturated units
#
# The activation function can also stop the gradient. A dead ReLU unit gives zero for every example, so its derivative
# is always zero. A saturated sigmoid or tanh has a derivative near zero.
# [Chapter 11](11_initialization.ipynb#Saturated-and-dead-units) measures both. A few such units are normal, so `watch`
# reports `dead-units` or `saturated-units` only when most of a layer is affected. The cause is usually a high learning
# rate, large inputs or large initial weights. To find the layer yourself, print the standard deviation of each layer's
# activations and the norm of its gradient.
#
# ### A model that is no better than a constant
#
# Always compare your model with a **constant baseline**, which ignores the input. For classification, the best constant
# predicts how common each class is, and [exercise 13.1](#Exercise-13.1:-The-loss-of-a-constant-prediction-(warm-up))
# computes its loss. For regression it predicts the mean target, and its mean squared error is the variance of the
# targets. A model that does no better has learned nothing useful from its inputs, even if its loss has fallen.
#
# If no other finding explains this, `watch` reports `not-learning`, with the most likely cause:
#
# | Cause | What to try |
# | --- | --- |
# | The steps are too small, or too few | A higher learning rate, Adam, or more epochs |
# | The activations shrink in a deep, narrow network | Fewer and wider layers, and Kaiming initialization |
# | A last ReLU gives only zeros | End the model with a linear layer |
# | The model is linear, and the task is not | Add a hidden layer |
# | The weight decay is too strong | Lower it |
# | The inputs say nothing about the targets | Look at one batch |
#
# To see whether the steps are too small, divide the norm of a layer's update by the norm of its weights. This is the
# **update-to-weight ratio**. A common rough guide for long runs is 0.001, and a short run needs more. Here is a correct
# loop whose steps are far smaller, because it uses SGD at a learning rate of 0.00001.


# %%
def train_sgd(model, lr=0.3, loader=train_loader):
    optimizer = torch.optim.SGD(model.parameters(), lr=lr)
    return train(model, loader, optimizer=optimizer)


diagnose(make_model, lambda model: train_sgd(model, lr=1e-5))

# %% [markdown]
# ### Unscaled targets
#
# A regression model may also fail to beat a constant because its targets are very large, such as house prices near
# 3,000,000. A new network's outputs are smaller than about 1, and Adam changes a weight by at most about the learning
# rate in each update. A normal run is far too short to reach millions. Standardize the targets with the training set's
# mean and standard deviation, and convert each prediction back with `prediction * std + mean`. The finding is
# `unscaled-targets`, also for targets that are very small.
#
# ## The loss increases
#
# Programs D and E use SGD, for which a learning rate of 0.3 suits this network.
#
# **Predict.** Which loss jumps up immediately, and which falls before it rises?


# %% slides=[{"lines": ["def train_d(model):", "losses.append(loss.item())"], "text": ["Which loss jumps"]}] tags=["slide"]
def train_d(model):
    return train_sgd(model, lr=30)


def train_e(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    losses = []
    for _ in range(5):
        for x, y in train_loader:
            loss = loss_fn(model(x), y)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses


run("correct SGD", make_model, train_sgd)
run("D", make_model, train_d)
run("E", make_model, train_e)

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "D's steps are too large, and E never clears its gradients"}] tags=["hide-input", "slide"]
# @title Plot the losses of programs D and E, and ask watch about them
draw("DE", "correct SGD", yscale="log")
plots.show(
    "On a logarithmic axis, the loss of D jumps in the first updates and stays "
    "high. The loss of E falls and then rises."
)


def first_finding(name, train):
    """Print only the most serious finding, because these runs vary widely."""
    torch.manual_seed(0)
    model = make_model()
    with watch(model, show=False) as doctor:
        train(model)
    for finding in doctor.findings[:1]:
        print(f"watch on program {name}: {finding.name}")


first_finding("D", train_d)
first_finding("E", train_e)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("correct SGD, last epoch", final_loss("correct SGD"), 0.27, 0.33)
    claim(
        "D, first 10 updates",
        np.median(curves["D"][:, :10].max(axis=1)),
        low=100,
    )
    claim("D, last epoch", np.median(curves["D"][:, -32:]), 2.3, 30)
    claim("E, lowest loss", np.median(curves["E"].min(axis=1)), 0.3, 1.2)
    claim(
        "E, update of the lowest loss",
        np.median(curves["E"].argmin(axis=1)),
        4,
        40,
    )
    claim("E, last epoch", final_loss("E"), low=1.9)

# %% [markdown] slides=[{"text": ["Because backward adds", "\\boldsymbol{\\theta}_{t+1} = \\boldsymbol{\\theta}_t", "This is momentum"], "title": "Without zero_grad, each update uses all earlier gradients"}] tags=["slide"]
# The two vertical axes are logarithmic, and have different ranges. Notice *when* each loss goes wrong: in the first
# updates for D, and only after a good start for E. Under the figure is the name of the most serious finding for each
# program.
#
# ### A learning rate that is too high
#
# A gradient describes the loss only near the current weights. Program D steps much further, to a place where the loss
# is higher and steeper, so its next step is
# [even longer](10_learning_rate_decay.ipynb#The-largest-stable-learning-rate). This is called divergence. With
# squared error it usually continues until the numbers overflow. With cross-entropy, the huge steps often make the ReLU
# units dead, and the loss then stays level. If you miss the first updates, such a run looks like a flat loss. Divide
# the learning rate by 10 and try again.
#
# The finding is `lr-too-high`. It also covers a loss that rises steadily in every step. If you wrote the update by
# hand, check that it *subtracts* the gradient.
#
# ### Gradients that are never zeroed
#
# Program E never calls `zero_grad`. Because `backward` adds to the stored gradient, update $t$ uses the sum of all the
# gradients so far:
#
# $$
# \boldsymbol{\theta}_{t+1} = \boldsymbol{\theta}_t - \eta\,(\mathbf{g}_1 + \dots + \mathbf{g}_t).
# $$
#
# This is [momentum](10_learning_rate_decay.ipynb#Momentum) with $\beta = 1$. The loss falls quickly at first, but the
# weights keep moving after they pass the minimum, as in [chapter 4](04_autograd.ipynb#Why-gradients-must-be-cleared). A
# lower learning rate does not remove this effect, so `watch` reports `missing-zero-grad` and not `lr-too-high`.
#
# ## NaN in the loss
#
# NaN ("not a number") is the floating-point result of $0/0$, $\infty - \infty$ and $0 \cdot \infty$, and of the
# logarithm or square root of a negative number. Any sum or product with a NaN is NaN. So one NaN in one batch reaches
# the loss, then the gradients, and after one step the weights.
#
# **Predict.** Program F standardizes every pixel, as is often advised. Why is its loss NaN?


# %% slides=[{"lines": ["def train_f(model):", "return train(model, make_loader(standardized,"], "text": ["Program F standardizes"]}] tags=["slide"]
def train_f(model):
    standardized = (train_x - train_x.mean(dim=0)) / train_x.std(dim=0)
    return train(model, make_loader(standardized, train_y))


print("first losses:", train_f(make_model())[:3])
diagnose(make_model, train_f)

# %% [markdown] slides=[{"text": ["In program F", "Many pixels near", "Leave such features"], "title": "A constant pixel makes it divide zero by zero"}] tags=["slide"]
# ### Finding the first NaN
#
# Only the first NaN tells you the cause. Test with `torch.isfinite(tensor).all()`, in the order of computation: the
# inputs and targets, each layer's output, the loss, and the gradients. This test also finds infinities, which often
# come just before a NaN. `watch` searches in the same way, and reports `non-finite`.
#
# In program F the very first loss is NaN, so the optimizer cannot be the cause. Many pixels near the border are zero in
# all our images, and standardizing them divides zero by zero. Leave such features unscaled, as scikit-learn's
# `StandardScaler` does, or use one standard deviation for all pixels. In a table, missing values are another common
# cause.

# %%
print("constant pixels:", (train_x.std(dim=0) == 0).sum().item())

# %% [markdown]
# If the NaN appears only after some updates, plot the loss before it. A growing loss suggests a high learning rate or
# [exploding gradients](11_initialization.ipynb#Vanishing-and-exploding-gradients). A sudden NaN suggests one bad
# example, or a logarithm of zero in a
# [loss that you wrote yourself](05_loss_functions.ipynb#Numerical-stability-and-log-sum-exp). If the loss is finite but
# a gradient is NaN, use [anomaly detection](#Going-deeper:-NaN-gradients-and-anomaly-detection).
#
# ## The loss stops at a high value
#
# A loss that falls and then stays level has reached a plateau. The model may be too small
# ([underfitting](06_training_in_pytorch.ipynb#Underfitting-and-overfitting)), or the labels may be noisy. But several
# bugs also put a floor under the loss, and the height of that floor often identifies the bug.
#
# **Predict.** Each of these programs has one bug. Two of them have a floor that you can calculate. Which two?


# %% slides=[{"lines": ["def make_model_g():", "return train(model, loss_fn=nn.NLLLoss())"], "title": "Programs G and H"}, {"lines": ["class ModelI(nn.Module):", "return self.output(x)"], "text": ["Each of these"], "title": "Predict: programs G, H and I"}] tags=["slide"]
def make_model_g():
    return make_model().append(nn.Softmax(dim=1))


def make_model_h():
    return make_model().append(nn.LogSoftmax(dim=0))


def train_h(model):
    return train(model, loss_fn=nn.NLLLoss())


class ModelI(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = [nn.Linear(784, 32)]
        self.output = nn.Linear(32, 10)

    def forward(self, x):
        for layer in self.hidden:
            x = F.relu(layer(x))
        return self.output(x)


run("G", make_model_g, train)
run("H", make_model_h, train_h)
run("I", ModelI, train)

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The softmax in G and in H puts a floor under the loss"}] tags=["hide-input", "slide"]
# @title Plot the losses of programs G, H and I
draw("GHI", ylim=(0, 4.4))
plots.show(
    "G becomes level well above zero. H starts far above ln 10 and becomes "
    "level near it. I falls very slowly."
)

# %% [markdown]
# The losses of G and H fall mostly in the first epoch, and then stay far above zero. H also fails the check of the
# initial loss, and it is only a coincidence that it ends near $\ln 10$. The loss of program I falls slowly from the
# beginning. Here are the reports for G, H and I.

# %%
diagnose(make_model_g, train)
diagnose(make_model_h, train_h)
diagnose(ModelI, train)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("G, last epoch", final_loss("G"), 1.5, 1.68)
    claim("H, last epoch", final_loss("H"), 2.15, 2.4)
    claim("H, first losses", curves["H"][:, 0] - math.log(64), -0.05, 0.05)
    claim("I, last epoch", final_loss("I"), 1.88, 2.05)
    medians = {name: np.median(curves[name], axis=0) for name in "GHI"}
    early = {
        name: (m[0] - m[28:36].mean()) / (m[0] - m[-8:].mean())
        for name, m in medians.items()
    }
    claim(
        "G and H, share of the fall in epoch 1",
        [early["G"], early["H"]],
        low=0.55,
    )
    claim("I, share of the fall in epoch 1", early["I"], high=0.35)

# %% [markdown] slides=[{"text": ["nn.CrossEntropyLoss applies a", "Program H normalizes", "So model.parameters() omits"], "title": "The bugs in G, H and I"}, {"text": ["Program J is", "Predict."]}] tags=["slide"]
# ### An activation function on the logits
#
# `nn.CrossEntropyLoss` applies a softmax itself, so in program G it treats probabilities as logits. The best that the
# model can give it is 1 for the true class and 0 for the others.
# [Chapter 5](05_loss_functions.ipynb#The-loss-floor:-a-sigmoid-or-softmax-before-cross-entropy) derived the floor that
# this causes: 1.461 for ten classes and 0.313 for two. A last sigmoid gives the same floor.
#
# A ReLU after the last layer is also common. It causes no floor, but a negative logit then gets no gradient. If the
# logit of a class is negative for all its examples, the model may never learn that class. All these cases are
# `squashed-logits`, and so is dropout on the logits. End a classifier with a linear layer.
#
# ### Softmax over the batch dimension
#
# Program H normalizes over `dim=0`, so each *column* of probabilities sums to 1. At first, each of the $B = 64$
# examples has an equal share, and the loss is $\ln 64 = 4.16$. At best, each column is shared among the $B/C$ examples
# of its class, so the floor is $\ln(B/C) = 1.86$. The floor is higher if the classes have unequal numbers of examples
# in the batch. Even worse, the prediction for one digit now depends on the other digits in its batch. The finding is
# `rows-interact`, and the fix is `dim=1`.
#
# ### Parameters that are never updated
#
# A module [registers](06_training_in_pytorch.ipynb#Writing-your-own-module) the layers that you assign to its
# attributes, but it does not look inside a Python list. So `model.parameters()` omits the hidden layer of program I,
# and the optimizer never updates it. Use `nn.ModuleList`. You can see this bug with `print(model)`, or by counting the
# parameters.
#
# The finding `untrained-parameters` has two more causes. The optimizer may belong to an earlier model. This happens in
# a notebook when you run the cell that builds the model again, but not the cell that builds the optimizer. Or `detach`,
# or a conversion to NumPy, may stop the gradient before it reaches the early layers.
#
# ### A missing activation function
#
# Linear layers with no activation function between them
# [are equal to one linear layer](02_hidden_layers.ipynb#Why-a-network-needs-a-nonlinearity). If your network does no
# better than a linear baseline at any width, look for a line such as `F.relu(x)` whose result is never assigned. The
# finding is `no-nonlinearity`.
#
# ### Shapes that broadcast
#
# Program J is a regression: it predicts the amount of ink in an image. This is the sum of the pixels, so the task
# should be easy. The targets are standardized, so their variance is 1.
#
# **Predict.** The outputs for a batch have the shape (64, 1), and the targets have the shape (64,). What will the model
# learn?

# %%
ink = train_x.sum(dim=1)
ink = (ink - ink.mean()) / ink.std()


def make_model_j():
    return mlp([784, 32, 1], activation=nn.ELU)


def squared_error(outputs, targets):
    return ((outputs - targets) ** 2).mean()


def train_j(model, targets=ink):
    return train(model, make_loader(train_x, targets), squared_error)


torch.manual_seed(0)
broken, fixed = make_model_j(), make_model_j()
broken_loss = np.mean(train_j(broken)[-32:])
fixed_loss = np.mean(train_j(fixed, ink.unsqueeze(1))[-32:])
print(f"J: training loss ≈ {broken_loss:.3f}")
print(f"fixed: training loss ≈ {fixed_loss:.3f}")
diagnose(make_model_j, train_j)

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "With broadcasting, the model predicts only the mean"}] tags=["hide-input", "slide"]
# @title Plot the predictions against the targets
fig, panels = plt.subplots(1, 2, figsize=(7, 3.3), sharey=True)
for ax, model, color in zip(panels, [broken, fixed], [plots.RED, plots.BLUE]):
    predicted = predict(model, train_x[:300])
    ax.axline((0, 0), slope=1, color=plots.GREY, lw=1, zorder=0)
    ax.scatter(ink[:300], predicted, s=9, color=color, alpha=0.6, linewidth=0)
    ax.set_xlabel("true ink, standardized")
panels[0].set(title="Program J: targets (64,)", ylabel="predicted ink")
panels[1].set(title="Fixed: targets (64, 1)")
plots.show(
    "Predictions against targets. Those of program J lie on a level line, and "
    "those of the fixed program lie on the diagonal."
)

# %% [markdown]
# Program J predicts nearly the same value for every image. The subtraction broadcasts to a 64 × 64 matrix, which
# compares every prediction with every target.
# [As in chapter 5](05_loss_functions.ipynb#Accidental-broadcasting-in-regression), the best prediction is then the mean
# target, and the floor is the variance of the targets. `nn.MSELoss` warns you about these shapes, but your own loss
# function does not. The finding is `shape-broadcast`.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("J, last epoch", broken_loss, 0.97, 1.04)
    claim(
        "J, spread of the predictions", predict(broken, train_x).std(), 0, 0.15
    )
    claim("fixed, last epoch", fixed_loss, 0, 0.06)

# %% [markdown] slides=[{"text": ["Predict."]}] tags=["slide"]
# ## The results are unstable
#
# Random noise from batch to batch is normal. A pattern that repeats is not normal, and neither is a score that changes
# when the model has not changed.
#
# **Predict.** Program K has its digits sorted by class, as if it had read them from ten folders. What shape will its
# loss curve have?

# %%
order = train_y.argsort(stable=True)
sorted_digits = TensorDataset(train_x[order], train_y[order])


def train_k(model):
    return train_sgd(model, loader=DataLoader(sorted_digits, batch_size=64))


run("K", make_model, train_k)

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Sorted data gives the same peaks in every epoch"}] tags=["hide-input", "slide"]
# @title Plot the loss of program K, and ask watch about it
fig, ax = plt.subplots(figsize=(6.4, 3.3))
for boundary in range(32, 160, 32):
    ax.axvline(boundary + 0.5, color=plots.GREY, lw=0.8, ls="--")
shuffled = np.median(curves["correct SGD"], axis=0)
ax.plot(range(1, 161), shuffled, color=plots.GREY, lw=1, label="shuffled")
plots.band(curves["K"], color=plots.RED, lw=1.2, label="program K", ax=ax)
ax.set_xlabel("update (dashed lines separate the epochs)")
ax.set(ylabel="loss of the batch", ylim=(0, None))
fig.legend(loc="outside lower center", ncols=2)
plots.show(
    "The loss of program K rises and falls sharply, in a pattern that repeats "
    "in every epoch."
)
first_finding("K", train_k)

# %% [markdown]
# ### Unshuffled training data
#
# The peaks come at about the same places in every epoch and for every seed, so their cause is the data. For three
# batches the network sees only the digit 0, and learns to always predict it. Then the digit 1 begins, and the loss
# jumps. A `DataLoader` does not shuffle unless you pass `shuffle=True`. `watch` reports `unshuffled` when the targets
# differ between batches far more than they would by chance. It accepts a fixed order that is already mixed.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim(
        "accuracy lost", (scores["correct SGD"] - scores["K"]).mean(), 0.5, 0.82
    )
    claim("the first three batches hold only zeros", train_y[order][:192] == 0)
    claim(
        "jump at the first ones", curves["K"][:, 3] - curves["K"][:, 2], low=1
    )
    epochs = curves["K"].reshape(25, 32)
    claim("correlation between epochs", np.median(np.corrcoef(epochs)), low=0.4)

# %% [markdown]
# ### An optimizer created inside the loop
#
# If the loss jumps at the start of each epoch although the data is shuffled, see where the optimizer is created. A new
# Adam has lost its running averages. [In its first step](10_learning_rate_decay.ipynb#Adam), it changes each weight by
# the full learning rate, even if the gradient is small. The finding is `optimizer-recreated`. Create the optimizer
# once, before the loop. SGD without momentum keeps no state, so it is not affected.
#
# ### Training mode and evaluation mode
#
# If you evaluate one model twice on the same examples, the predictions should be identical. Let us try that with a
# model that has dropout.

# %%
torch.manual_seed(0)
model = mlp([784, 32, 10], dropout=0.5)
with watch(model):
    train(model)
    with torch.no_grad():
        first = model(valid_x).argmax(dim=1)
        second = model(valid_x).argmax(dim=1)

changed = (first != second).float().mean()
measured = (first == valid_y).float().mean()
in_eval_mode = accuracy(model, (valid_x, valid_y))  # this calls model.eval()
print(f"predictions that changed ≈ {changed:.0%}")
print(f"accuracy in training mode ≈ {measured:.0%}")
print(f"accuracy in evaluation mode ≈ {in_eval_mode:.0%}")

# %% [markdown]
# The model is good, but we measured it wrongly. `torch.no_grad()` only turns off gradient tracking. Until you call
# `model.eval()`, dropout still drops units, and BatchNorm still uses the statistics of the batch.
#
# The finding `wrong-mode` also covers the opposite mistake: you call `model.eval()` for validation, and never call
# `model.train()` again. And it covers randomness that ignores the mode. For example, `F.dropout(x)` is always active
# unless you pass `training=self.training`.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("predictions that changed", changed, 0.2, 0.45)
    claim("accuracy in training mode", measured, 0.66, 0.8)
    claim("accuracy in evaluation mode", in_eval_mode, 0.85, 0.9)

# %% [markdown] slides=[{"text": ["Program L has", "It duplicates them", "Predict."]}] tags=["slide"]
# ## The score is suspiciously high
#
# People investigate bad results and accept good ones, so a bug that raises the score can stay for a long time. Check a
# surprisingly good score as carefully as a bad one.
#
# ### Data leakage
#
# Program L has only 600 digits. It duplicates them to have more, and then takes a random 25% as its validation set.
#
# **Predict.** What fraction of the validation examples have a copy in the training set?


# %%
def train_l(model):
    x, y = train_x[:600].repeat(2, 1), train_y[:600].repeat(2)
    train_part, valid_part = torch.randperm(1200).split(900)
    train(model, make_loader(x[train_part], y[train_part]), epochs=10)
    return accuracy(model, (x[valid_part], y[valid_part]))


reported, on_new_digits = [], []
for seed in range(5):
    torch.manual_seed(seed)
    model = make_model()
    reported.append(train_l(model))
    on_new_digits.append(accuracy(model, (valid_x, valid_y)))

print(f"accuracy that L reports ≈ {np.mean(reported):.1%}")
print(f"accuracy on new digits ≈ {np.mean(on_new_digits):.1%}")
diagnose(make_model, train_l)

# %% [markdown] slides=[{"text": ["The copy of", "So about 75%", "Split first, and"], "title": "Most of the validation set was trained on"}] tags=["slide"]
# The copy of a validation example is one of the other 1,199 examples, and 900 of those are in the training set. So
# about 75% of the validation examples have a copy in the training set, and the score partly measures memorization. This
# is the [data leakage of chapter 8](08_spambase.ipynb#Data-leakage:-duplicates-across-the-split). Split first, and only
# then duplicate or augment the training set.
#
# Another kind is **target leakage**: a feature contains information about the target that will not be available in real
# use. For example, the target column was left among the features, or a column was filled in after the outcome was
# known. `watch` reports `leak` for exact duplicates across the split, and for a feature that is a copy of the target.
# It cannot find less direct cases, such as two photographs of the same patient.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("accuracy that L reports", np.mean(reported), 0.93, 0.99)
    bias = difference(reported, on_new_digits)
    claim("optimistic bias", bias.mean, 0.08, 0.16)
    claim("optimistic bias, low end of its interval", bias.low, low=0.03)

# %% [markdown]
# ### Predicting only the majority class
#
# We ask a network "is this digit an 8?", and train it briefly with a low learning rate.

# %%
torch.manual_seed(0)
model = mlp([784, 32, 2])
with watch(model):
    train_sgd(model, 0.01, make_loader(train_x, (train_y == 8).long()))

is_eight = valid_y == 8
says_eight = predict(model, valid_x).argmax(dim=1) == 1
eight_accuracy = (says_eight == is_eight).float().mean()
eight_recall = says_eight[is_eight].float().mean()
print(f"accuracy ≈ {eight_accuracy:.1%}, recall ≈ {eight_recall:.1%}")

# %% [markdown]
# The accuracy looks good, but the recall shows that the model finds almost no 8s. About 90% of the digits are not
# 8s, so this is just the [majority-class baseline](08_spambase.ipynb#Class-imbalance). The finding is
# `majority-class`, and the numbers in its report come from the training batches. The code need not have a bug: this
# model has learned that 8s are rare, but not yet what they look like.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("accuracy", eight_accuracy, 0.88, 0.92)
    claim("recall", eight_recall, 0, 0.02)
    claim("digits that are not eights", (~is_eight).float().mean(), 0.88, 0.92)

# %% [markdown]
# ## Bugs that a tool cannot find
#
# `watch` knows a fixed list of mistakes, and it stays silent when a mistake looks like a valid method. So an empty
# report does not prove that your program is correct. The next program takes 512 digits, and shuffles the images and the
# labels separately.


# %%
def train_mismatched(model):
    x = train_x[torch.randperm(512)]
    y = train_y[torch.randperm(512)]
    return train(model, make_loader(x, y), epochs=20)


run("mismatched", make_model, train_mismatched)
diagnose(make_model, train_mismatched)

# %% [markdown]
# On new digits the model is at **chance level**: it is no better than random guessing. But its training loss falls
# below $\ln 10$, because it memorizes many of the wrong labels, and so `watch` finds nothing. With enough training, a
# large network can memorize all of them (Zhang and others, 2017), so this program would also overfit one batch. Of our
# three sanity checks, only looking at the images with their labels finds this bug.
#
# Finally, let us compare the accuracies of the broken programs.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the validation accuracy of each program
labels = {
    "correct": "correct",
    "H": "H: softmax over the batch",
    "G": "G: softmax on the logits",
    "I": "I: layer in a Python list",
    "B": "B: learning rate near zero",
    "K": "K: no shuffling",
    "E": "E: no zero_grad",
    "D": "D: learning rate too high",
    "C": "C: zero weights",
    "A": "A: gradients never used",
}
fig, ax = plt.subplots(figsize=(6.4, 4.6))
labelled = {label: scores[name] for name, label in labels.items()}
plots.spread(labelled, xlabel="validation accuracy", percent=True, ax=ax)
ax.set_xlim(0, 1)
plots.show(
    "Validation accuracy of each program over five seeds. Some are near 10%, "
    "and two are near the correct program."
)

# %% [markdown]
# Each dot is one seed, and each black bar is the 95% confidence interval of the mean. The bugs at the bottom are easy
# to notice. G and H are more dangerous, because their accuracy looks reasonable, and only their loss clearly shows the
# bug. H scores well only because we evaluate 2,000 digits together. Given one digit at a time, it has the same output
# for every digit.
#
# If no symptom in this chapter fits your problem, change one thing at a time. Fix the seed, and start from a program
# that works. Replace its data with yours, then its model, then its loss, and then its loop. The first replacement that
# makes it fail shows you where to look.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("mismatched, accuracy", scores["mismatched"].mean(), 0.05, 0.15)
    claim("mismatched, training loss", final_loss("mismatched"), high=2)
    claim("G, accuracy", scores["G"].mean(), 0.75, 0.91)
    claim("H, accuracy", scores["H"].mean(), 0.885, 0.915)
    claim("A, C and D", [scores[name].mean() for name in "ACD"], 0.05, 0.16)
    alone = predict(make_model_h(), valid_x[:20], batch_size=1)
    claim("H has one output for single digits", alone == 0)

# %% [markdown]
# ## Troubleshooting tables
#
# These tables are for reference. You do not need to read them now.
#
# ### By symptom
#
# $C$ is the number of classes, and $B$ is the batch size.
#
# | What you see | Likely cause |
# | --- | --- |
# | Initial loss far above $\ln C$ | [Unscaled inputs](#Unscaled-inputs), or `reduction="sum"` |
# | The same, with scaled inputs | [Large initial weights](#Initial-weights-that-are-too-large) |
# | Initial loss near $\ln B$ | [Softmax over the batch](#Softmax-over-the-batch-dimension) |
# | Loss is flat, and no weight changes | [No step, or gradients cleared before it](#Gradients-that-are-never-used) |
# | Loss is flat, and only some parameters change | [Equal weights](#Symmetric-initialization) |
# | Loss is flat, and most activations are constant | [Dead or saturated units](#Dead-and-saturated-units) |
# | No better than a constant | [Small steps, and other causes](#A-model-that-is-no-better-than-a-constant) |
# | Loss falls briefly, then stops | [A scheduler stepped too often](#A-learning-rate-that-is-almost-zero) |
# | Loss is exactly zero from the start | [Cross-entropy on one output](#Cross-entropy-on-a-single-logit) |
# | Loss jumps, or rises in every step | [A high learning rate](#A-learning-rate-that-is-too-high) |
# | Loss falls, then rises or oscillates | [No `zero_grad`](#Gradients-that-are-never-zeroed) |
# | Loss is NaN from the first batch | [Missing values, or a division by zero](#Finding-the-first-NaN) |
# | Loss becomes NaN later | [A high learning rate, or `log` or `sqrt` of zero](#Finding-the-first-NaN) |
# | Multi-class loss is negative | [`NLLLoss` with no logarithm](#NLLLoss-without-a-logarithm) |
# | Binary cross-entropy is negative | [Labels outside 0 to 1](#Targets-out-of-range) |
# | Loss stops near 0.313 or 1.461 | [A softmax or sigmoid before the loss](#An-activation-function-on-the-logits) |
# | Loss stops at the targets' variance | [Shapes (B, 1) and (B,)](#Shapes-that-broadcast) |
# | Regression loss stays in the millions | [Unscaled targets](#Unscaled-targets) |
# | Loss falls far too slowly | [Untrained layers](#Parameters-that-are-never-updated), or a low learning rate |
# | The same peaks in every epoch | [No shuffling](#Unshuffled-training-data) |
# | A jump at the start of each epoch | [A new optimizer each time](#An-optimizer-created-inside-the-loop) |
# | No better than a linear model | [No activation function](#A-missing-activation-function) |
# | Some classes are never predicted | [A ReLU on the logits](#An-activation-function-on-the-logits) |
# | Loss falls, but accuracy never changes | [`argmax` of one output](#Cross-entropy-on-a-single-logit) |
# | Two evaluations disagree | [No `model.eval()`](#Training-mode-and-evaluation-mode) |
# | Good in validation, poor in real use | [Data leakage](#Data-leakage) |
# | The same, with no leakage | [Distribution shift](08_spambase.ipynb#Shortcut-learning-and-distribution-shift) |
# | Accuracy equals the share of one class | [A constant prediction](#Predicting-only-the-majority-class) |
# | Validation is no better than guessing | [Labels that do not match their examples](#Bugs-that-a-tool-cannot-find) |
# | Validation loss rises, training loss falls | [Overfitting](12_generalization.ipynb) |
#
# ### By error message
#
# Read the last line of the traceback first, and then find the last line in it that you wrote. The numbers in your
# message may differ, and the wording changes a little between versions of PyTorch.
#
# | The message says | Cause and fix |
# | --- | --- |
# | `mat1 and mat2 shapes cannot be multiplied` | A layer got the wrong number of features. Flatten images first. |
# | `mat1 and mat2 must have the same dtype` | The inputs are integers, or float64 from NumPy. Use `x.float()`. |
# | `Target 10 is out of bounds` | The labels start at 1, or the model has too few outputs. |
# | `expected target dtype to be Long` | Class labels are floats. Use `y.long()`. |
# | `expected scalar type Long but found Float` | The same, in PyTorch 2.9. Use `y.long()`. |
# | `0D or 1D target tensor expected` | Class labels have the shape (B, 1). Use `y.squeeze(1)`. |
# | `Found dtype Long but expected Float` | `BCELoss` got integer labels. Use `y.float()`. |
# | `can't be cast to the desired output type Long` | `BCEWithLogitsLoss` got integer labels. Use `y.float()`. |
# | `must be the same as input size` | `BCEWithLogitsLoss` got shapes (B, 1) and (B,). Use `y.unsqueeze(1)`. |
# | `Using a target size` | Outputs and targets differ in shape. Fix this even if it is only a warning. |
# | `all elements of input should be between 0 and 1` | `BCELoss` got logits, or NaN. Use `BCEWithLogitsLoss`. |
# | `does not require grad and does not have a grad_fn` | The loss was detached, or computed under `no_grad`. |
# | `grad can be implicitly created only for scalar outputs` | The loss has one value for each example. Take its mean. |
# | `Trying to backward through the graph a second time` | A tensor from an earlier batch is used again. Detach it. |
# | `modified by an inplace operation` | A value that `backward` needs was overwritten. Avoid `+=` on it. |
# | `optimizer got an empty parameter list` | All the layers are in a Python list. Use `nn.ModuleList`. |
# | `Expected more than 1 value per channel` | BatchNorm got one example. Use `model.eval()`, or `drop_last=True`. |
# | `Can't call numpy() on Tensor that requires grad` | Use `.detach().numpy()`, outside the model. |
#
# Two more messages appear only with a GPU. `Expected all tensors to be on the same device` means that the model or a
# batch was not moved, as in `x = x.to(device)`. `device-side assert triggered` often means a label that is out of
# range. Run the same code on the CPU to get a clearer message.
#
# ## Going deeper: four wrong ways to call a loss
#
# These mistakes raise no error either. We can understand them from the formulas, with no training.
#
# ### Cross-entropy on a single logit
#
# A yes-or-no question seems to need only one output. But `nn.CrossEntropyLoss` applies a softmax, and the softmax of a
# single number is always $e^z / e^z = 1$.

# %%
logits = torch.tensor([[-3.0], [0.5], [8.0]])
targets = torch.tensor([[1.0], [0.0], [1.0]])
loss = F.cross_entropy(logits, targets).abs()  # abs turns -0.0 into 0.0
print("loss:", loss.item())
print("argmax:", logits.argmax(dim=1).tolist())

# %% [markdown]
# The first two logits have the wrong sign for their targets, but the loss is zero, so nothing is learned. Use
# `nn.BCEWithLogitsLoss` with one output, or `nn.CrossEntropyLoss` with two. The `argmax` of one output has a similar
# problem: it is always 0. Predict with `logits > 0` instead. Both mistakes are `single-logit`.
#
# ### NLLLoss without a logarithm
#
# Cross-entropy cannot be negative, so a negative value always means a bug. `nn.NLLLoss` does not compute a logarithm,
# despite its name. It only picks the output for the true class and changes its sign. If you give it logits, the loss
# falls without limit as they grow. If you give it probabilities, the loss stays between $-1$ and $0$. The finding is
# `nll-without-log`. Give it the result of `log_softmax`, or use `nn.CrossEntropyLoss`.
#
# ### Targets out of range
#
# Binary cross-entropy on a logit $z$ is $\ln(1 + e^z) - yz$, which assumes that $y$ is between 0 and 1. Some datasets
# label their classes $-1$ and $+1$. For $y = -1$ the loss is $\ln(1 + e^z) + z$, which has no lower bound.

# %%
logit, label = torch.tensor([-10.0]), torch.tensor([-1.0])
print(f"loss: {F.binary_cross_entropy_with_logits(logit, label):.2f}")

# %% [markdown]
# Convert such labels with `(y + 1) / 2`. The finding `target-range` also covers class labels that start at 1, and a
# regression whose last activation function cannot reach the targets. For example, a ReLU cannot give a negative value.
#
# ### Targets and outputs in the wrong order
#
# The metrics of scikit-learn take `(y_true, y_pred)`, but the losses of PyTorch take `(outputs, targets)`. With integer
# labels, the wrong order raises an error. With one-hot targets it does not, because both tensors have the same shape.

# %%
logits = torch.tensor([[5.0, -5.0]])  # confident and correct
one_hot = torch.tensor([[1.0, 0.0]])
print(f"correct order: {F.cross_entropy(logits, one_hot):.2f}")
print(f"wrong order: {F.cross_entropy(one_hot, logits):.2f}")

# %% [markdown]
# In the wrong order, the logits are used as target probabilities. The result is a linear function of the logits, so it
# has no minimum. The finding is `swapped-arguments`. Squared error is symmetric, so there the order does not matter.
#
# ## Going deeper: NaN gradients and anomaly detection
#
# Sometimes the loss is finite, and the first NaN appears in the backward pass. For example, the square root of zero is
# zero, but its derivative there is infinite. PyTorch's **anomaly detection** stops at the first backward step that
# gives a NaN, and names that step. It is slow, so turn it on only while you search.

# %%
from torch.autograd import detect_anomaly

w = torch.zeros(3, requires_grad=True)
try:
    with warnings.catch_warnings(action="ignore"), detect_anomaly():
        norm = w.square().sum().sqrt()
        print("norm:", norm.item())
        norm.backward()
except RuntimeError as error:
    print(error)

# %% [markdown]
# The message names the square (`Pow`), which is one step after the cause. The square root passed back infinity, and the
# square multiplied that by its own local derivative of zero. To fix it, add a small number such as `1e-12` before the
# square root. We hid the warnings here, but leave them on in your own program. They show the line of the forward pass
# that belongs to the failing step.
#
# ## Going deeper: a formula for the initial loss
#
# How near to $\ln C$ should the initial loss be? Write each logit of an example as the mean of its logits plus a
# deviation, $z_j = \bar{z} + u_j$. The mean cancels in the softmax, so for the true class $c$ the cross-entropy is
#
# $$
# \ell = -u_c + \ln \sum_j e^{u_j}.
# $$
#
# For small deviations, $e^{u} \approx 1 + u + u^2/2$. The deviations sum to zero, and their squares sum to $C s^2$,
# where $s$ is the standard deviation of the logits. So the sum of exponentials is about $C(1 + s^2/2)$, and its
# logarithm is about $\ln C + s^2/2$. Random weights do not favour the true class, so the average of $u_c$ is zero, and
#
# $$
# \mathcal{L} \approx \ln C + \frac{s^2}{2}.
# $$
#
# To test this, we multiply the pixels by factors from 1 to 255, for ten seeds.

# %%
factors = torch.logspace(0, math.log10(255), 12)
initial, formula = torch.zeros(2, 10, len(factors))
for seed in range(10):
    torch.manual_seed(seed)
    model = make_model()
    for i, factor in enumerate(factors):
        logits = predict(model, factor * train_x[:512])
        variance = logits.var(dim=1, correction=0).mean()
        initial[seed, i] = loss_fn(logits, train_y[:512])
        formula[seed, i] = math.log(10) + variance / 2

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the initial loss and the formula
fig, ax = plt.subplots(figsize=(6.4, 3.3))
plots.band(initial, x=factors, color=plots.BLUE, label="measured", ax=ax)
median = formula.quantile(0.5, dim=0)
ax.plot(factors, median, "--", color=plots.ORANGE, label=r"$\ln C + s^2/2$")
ax.axhline(math.log(10), color=plots.INK, ls=":", lw=1, label=r"$\ln C$")
ax.set(xscale="log", yscale="log", ylim=(2, 48))
ax.set(xlabel="largest pixel value", ylabel="initial loss")
ax.set_xticks([1, 4, 16, 64, 255], ["1", "4", "16", "64", "255"])
ax.set_yticks([2, 4, 8, 16, 32], ["2", "4", "8", "16", "32"])
ax.minorticks_off()
ax.legend()
plots.show(
    "The initial loss stays at ln C for small inputs and rises for large ones. "
    "The formula matches it while the inputs are small."
)

# %% [markdown]
# The formula holds while the logits are small. For large logits it is too high. The sum of exponentials is then close
# to its largest term, so the loss grows only in proportion to the logits.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    means = initial.mean(dim=0)
    claim("pixels up to 1", means[0], 2.29, 2.33)
    claim("pixels up to 255", means[-1], 22, 38)
    claim(
        "formula, small logits", (formula.mean(dim=0) / means)[:6], 0.95, 1.05
    )
    claim("formula, large logits", formula[:, -1].mean() / means[-1], low=3)
    growth = (means[-1] / means[-2]) / (factors[-1] / factors[-2])
    claim("growth in proportion", growth, 0.95, 1.02)

# %% [markdown] slides=[{"text": ["If some classes", "Write constant_loss(y), which", "It returns the", "A class may"]}] tags=["slide"]
# ## Summary
#
# - Most bugs in training raise no error, so you must know what a correct run looks like.
# - Before a long run, make the problem small. Look at one batch, compare the initial loss with $\ln C$, and overfit one
#   batch.
# - Plot the loss of every batch. If it is flat, see which parameters change. If it rises, see when that begins. If it
#   is NaN, find the first NaN. If it stops at a high value, ask which bug has a floor at that height.
# - Compare every model with a constant baseline. If a score is surprisingly good, look for data leakage.
# - `watch` makes many of these checks on any loop, and [its reference](../book/doctor.md) lists them. It cannot know
#   what your data means.
#
# ## Further reading
#
# - Andrej Karpathy (2019), [A Recipe for Training Neural Networks](https://karpathy.github.io/2019/04/25/recipe/),
#   recommends adding complexity in small, tested steps. It describes our three sanity checks and more, such as training
#   with all inputs set to zero.
# - Stanford's CS231n notes, [Neural Networks Part 3](https://cs231n.github.io/neural-networks-3/), cover gradient
#   checks, sanity checks, and the size of an update relative to the weights.
# - Zhang, Bengio, Hardt, Recht and Vinyals (2017),
#   [Understanding deep learning requires rethinking generalization](https://arxiv.org/abs/1611.03530), show that large
#   networks can fit random labels.
# - Kapoor and Narayanan (2022),
#   [Leakage and the Reproducibility Crisis in ML-based Science](https://arxiv.org/abs/2207.07048), describe eight types
#   of data leakage, which they found in published research from 17 fields.
#
# ## Exercises
#
# ### Exercise 13.1: The loss of a constant prediction (warm-up)
#
# If some classes are more common than others, a model can have a loss below $\ln C$ while it ignores its input. Write
# `constant_loss(y)`, which takes a tensor of class labels. It returns the lowest mean cross-entropy that one fixed
# vector of probabilities can have on these labels. A class may have no examples.


# %% tags=["exercise"]
def constant_loss(y):
    return ...  # your code here


check("13.1", constant_loss)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Suppose that class $c$ has the fraction $q_c$ of the examples, and that we give it the probability $p_c$. The mean
# loss is $-\sum_c q_c \ln p_c$. This is the negative log-likelihood of the labels, and it is lowest at $p_c = q_c$. So
# the answer is $-\sum_c q_c \ln q_c$, the entropy of the labels. A class with no examples adds nothing, but computing
# $0 \cdot \ln 0$ gives NaN, so we count only the classes that occur.
#
# For "is this digit an 8?", the result is less than half of $\ln 2$. So a loss can fall by half while the model learns
# nothing about its inputs.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def constant_loss_solution(y):
    fractions = y.unique(return_counts=True)[1] / len(y)
    return -(fractions * fractions.log()).sum()


check("13.1", constant_loss_solution)
eight_loss = constant_loss_solution((train_y == 8).long())
print(f"constant loss for eights: {eight_loss:.2f}, ln 2: {math.log(2):.2f}")

# %% [markdown]
# ### Exercise 13.2: Measuring data leakage (warm-up)
#
# Write `leaked_share(train_x, test_x)`. Both arguments are matrices with one example in each row. Return the fraction
# of the rows of `test_x` that also occur in `train_x`. Try to avoid comparing every pair of rows.


# %% tags=["exercise"]
def leaked_share(train_x, test_x):
    return ...  # your code here


check("13.2", leaked_share)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Put the training rows in a set, so that each test row needs only one look-up. Convert the rows to tuples first,
# because a set compares tensors by identity and not by value. `torch.isin`, and `in` on a tensor, do not work here:
# they compare single numbers and not whole rows. A test row that occurs twice counts twice, as it does in the test
# accuracy.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def leaked_share_solution(train_x, test_x):
    known = {tuple(row) for row in train_x.tolist()}
    return sum(tuple(row) in known for row in test_x.tolist()) / len(test_x)


check("13.2", leaked_share_solution)

# %% [markdown]
# ### Exercise 13.3: Parameters that get no gradient (core)
#
# Write `unreached(model, x, y)`, which runs one backward pass of the cross-entropy. It returns a list of the parameters
# that get no gradient from this pass, or a gradient that is exactly zero everywhere. Give their names, as in
# `model.named_parameters()`. Leave out frozen parameters. The model may have been trained before.


# %% tags=["exercise"]
def unreached(model, x, y):
    return ...  # your code here


check("13.3", unreached)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Clear the old gradients first, because they would hide the missing ones. The two cases have different causes. A
# gradient of `None` means that the parameter is not in the computational graph of the loss: it is unused, or it comes
# before a `detach`. A gradient of zeros means that it is in the graph, but a local derivative is zero, as in program C.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def unreached_solution(model, x, y):
    model.zero_grad()
    F.cross_entropy(model(x), y).backward()
    names = []
    for name, p in model.named_parameters():
        if p.requires_grad and (p.grad is None or not p.grad.any()):
            names.append(name)
    return names


check("13.3", unreached_solution)
print("program C:", unreached_solution(make_model_c(), train_x, train_y))

# %% [markdown]
# ### Exercise 13.4: Three bugs in one loop (core)
#
# The function below gets a classifier with dropout, which may be in either mode, and examples that may be in any order.
# It has three bugs. Find them by reading the code. Then write `train_fixed(model, x, y)`, which trains the model
# correctly and returns it. The checker runs your loop under `watch`, on 300 examples with 4 features and 3 classes.


# %%
def train_with_bugs(model, x, y):
    loader = DataLoader(TensorDataset(x, y), batch_size=32)
    model.train()
    for _ in range(10):
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        for x_batch, y_batch in loader:
            probabilities = model(x_batch).softmax(dim=1)
            F.cross_entropy(probabilities, y_batch).backward()
            optimizer.step()
            optimizer.zero_grad()
    return model


# %% tags=["exercise"]
def train_fixed(model, x, y):
    return ...  # your code here


check("13.4", train_fixed)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# The examples are never shuffled, the optimizer is created again in each epoch, and the loss gets probabilities instead
# of logits. Clearing the gradients *after* the step looks unusual, but it is correct. They only need to be empty when
# the next `backward` begins.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def train_fixed_solution(model, x, y):
    loader = DataLoader(TensorDataset(x, y), batch_size=32, shuffle=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    model.train()
    for _ in range(10):
        for x_batch, y_batch in loader:
            F.cross_entropy(model(x_batch), y_batch).backward()
            optimizer.step()
            optimizer.zero_grad()
    return model


check("13.4", train_fixed_solution)

# %% [markdown]
# ### Exercise 13.5: A model that mixes the examples of a batch (core)
#
# A softmax is not the only way to mix the examples of a batch. Using `reshape` where a transpose is needed does it too,
# and `watch` does not recognize that. Write `mixes_rows(model, x)`. It returns `True` if, in evaluation mode, the
# output for some row of `x` depends on another row. Test what the model computes, and do not inspect its layers.


# %% tags=["exercise"]
def mixes_rows(model, x):
    return ...  # your code here


check("13.5", mixes_rows)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Run the examples together, and then one at a time. If each output depends only on its own example, the results agree.
# Use evaluation mode, because in training mode dropout is random and BatchNorm mixes the examples on purpose. Allow for
# rounding errors, because a matrix product may add its terms in another order when the batch size changes.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def mixes_rows_solution(model, x):
    model.eval()
    together = model(x)
    alone = torch.cat([model(row) for row in x.split(1)])
    return not torch.allclose(together, alone, atol=1e-4)


check("13.5", mixes_rows_solution)
print("program H:", mixes_rows_solution(make_model_h(), train_x[:8]))

# %% [markdown]
# ### Exercise 13.6: Finding the first NaN with hooks (challenge)
#
# Write `first_non_finite(model, x)`, which runs the model once. It returns the name, as in `model.named_modules()`, of
# the first layer whose output holds an infinity or a NaN, or `""` if there is none. "First" means the first to run,
# which may not be the first that was defined. Use
# [forward hooks](08_spambase.ipynb#Reading-hidden-activations-with-forward-hooks), and leave no hook on the model, even
# if the forward pass raises an error.


# %% tags=["exercise"]
def first_non_finite(model, x):
    return ...  # your code here


check("13.6", first_non_finite)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# A forward hook is called when its module finishes. So the hooks run in the order of computation, and an inner layer
# comes before the block that contains it. All layers can share one hook, which looks up the name of its layer in a
# dictionary. We test for infinity as well as NaN, because an overflow often comes first and becomes NaN in a later
# layer. The `finally` clause removes the hooks even after an error.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def first_non_finite_solution(model, x):
    names = {layer: name for name, layer in model.named_modules()}
    found = []

    def hook(layer, inputs, output):
        if not output.isfinite().all():
            found.append(names[layer])

    handles = [layer.register_forward_hook(hook) for layer in names]
    try:
        model(x)
    finally:
        for handle in handles:
            handle.remove()
    return found[0] if found else ""


check("13.6", first_non_finite_solution)
