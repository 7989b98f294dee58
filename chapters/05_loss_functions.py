# %% [markdown] slides=[{"text": ["Your last five", "What do you", "The mean is", "The median, or", "Each of them"], "title": "Which prediction is best?"}] tags=["slide"]
# # Loss functions
#
# Your last five journeys to work took 28, 30, 31, 33 and 78 minutes. What do you predict for tomorrow? The mean is 40,
# which is far from every journey that you have made. The median, or middle value, is 31, which ignores how bad the bad
# day was. Each of them is the best possible prediction, under a different way of measuring errors.
#
# A loss function is such a way of measuring errors, and it is how we tell a network what we want. So far we have used
# the squared error without asking why. In this chapter we derive it, and the other common losses, from a single
# principle. Then we look at three common mistakes with losses that give no error message.
#
# **You will be able to** derive a loss from a likelihood, compute the usual losses by hand and in PyTorch, derive the
# gradient of cross-entropy, choose the output layer and the loss for a task, and recognize a wrong choice from its
# symptoms.
#
# **Builds on** [chapter 3](03_backpropagation.ipynb) for gradient descent and [chapter 4](04_autograd.ipynb) for
# tensors and `backward`. **Time:** about 85 minutes to read, under half a minute to run. The "Going deeper" sections
# add about 20 minutes, and the exercises about 75.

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

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from mlpcourse import check, difference, plots

plots.use_style()

# %% [markdown]
# ## Maximum likelihood
#
# No model can predict a journey exactly. So let the model's output describe a probability distribution: all the
# possible targets, with some more probable than others. We write $p(y \mid \mathbf{x})$, read "$p$ of $y$ given
# $\mathbf{x}$", for the probability that the model gives to the target $y$ when the input is $\mathbf{x}$. For a
# continuous target, such as a time, this is a **probability density**: a curve whose area over any range of $y$ is the
# probability of that range.
#
# A good model gives a high probability to what really happened. If the examples are independent, the probability of
# all $n$ targets together is the product $\prod_i p(y_i \mid \mathbf{x}_i)$. This product depends on the model's
# parameters, and is called the **likelihood**. The principle of **maximum likelihood** says to choose the parameters
# that make it largest.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "A good model gives a high probability to what happened"}] tags=["hide-input", "slide"]
# @title Plot the densities that two models give to the five journeys
times, minutes = np.array([28, 30, 31, 33, 78]), np.linspace(0, 120, 300)


def bell(y, centre, s=19):
    height = 1 / (s * math.sqrt(2 * math.pi))
    return height * np.exp(-((y - centre) ** 2) / (2 * s**2))


fig, panels = plt.subplots(1, 2, figsize=(7.4, 2.9), sharey=True)
for ax, centre in zip(panels, [40, 70]):
    ax.plot(minutes, bell(minutes, centre))
    ax.vlines(times, 0, bell(times, centre), color=plots.RED, lw=1.2)
    ax.plot(times, bell(times, centre), "o", color=plots.RED, ms=4)
    ax.set(title=f"A model that predicts {centre} minutes", ylim=(0, 0.023))
    ax.set(xlabel="journey time $y$ (minutes)")
panels[0].set(ylabel="probability density")
plots.show(
    "Two bell-shaped densities, with a vertical line at each of the five "
    "journeys. The lines are mostly taller for the model that predicts 40."
)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    ratio = np.prod(bell(times, 40) / bell(times, 70))
    claim("the first likelihood over the second", ratio, 450, 550)

# %% [markdown] slides=[{"text": ["A good model", "The result is", "\\begin{aligned} \\mathcal{L} &="], "title": "The usual losses are negative log-likelihoods"}, {"text": ["The difference r", "\\begin{aligned} p(y \\mid \\mathbf{x}) &= \\frac{1}{s\\sqrt{2\\pi}}", "What remains is"], "title": "Normal noise gives the squared loss"}] tags=["slide"]
# The figure shows two models of your journeys. Each vertical line is one journey, and its height is the density that
# the model gives to it. The likelihood is the product of the five heights. The second model is better for the 78-minute
# journey, but much worse for the other four. The first model's likelihood is about 500 times as large, so we prefer it.
#
# A product of thousands of small numbers is hard to differentiate, and too small for a computer to store. So we take
# its logarithm, which turns the product into a sum. We also divide by $n$, and change the sign to get something to
# minimize. None of these steps changes which parameters are best. The result is the mean **negative log-likelihood**
# (NLL):
#
# $$
# \begin{aligned}
# \mathcal{L} &= \frac{1}{n} \sum_{i=1}^{n} \ell_i, \\
# \ell_i &= -\ln p(y_i \mid \mathbf{x}_i).
# \end{aligned}
# $$
#
# We can now make a loss for any task in two steps. First, choose a distribution for the target. Second, take the
# negative logarithm. (Other texts call $\mathcal{L}$ the *cost*, the *objective* or the *empirical risk*, and PyTorch
# code often names the loss function `criterion`.)
#
# ## Regression losses
#
# ### Mean squared error
#
# Suppose that the target is the prediction $\hat{y}$ plus random noise. The difference $r = \hat{y} - y$ is called the
# **residual**. The usual choice for the noise is the bell-shaped **normal distribution**, also called the Gaussian.
# Its width is set by its **standard deviation** $s$. The square $s^2$ is the **variance**: the mean squared distance of
# a value from the mean. Here is the density, and its negative logarithm:
#
# $$
# \begin{aligned}
# p(y \mid \mathbf{x}) &= \frac{1}{s\sqrt{2\pi}} \exp\left(-\frac{r^2}{2s^2}\right), \\
# \ell &= \frac{r^2}{2s^2} + \ln\big(s\sqrt{2\pi}\big).
# \end{aligned}
# $$
#
# We keep $s$ fixed. Then the last term is a constant, and the factor $1/s^2$ only rescales the loss, so we can drop
# both. What remains is the squared loss $\frac12 r^2$. The mean of $r^2$ is the **mean squared error** (MSE), also
# called the L2 loss. The normal density falls very quickly, so MSE assumes that very large residuals almost never
# happen.
#
# ### L1 loss and Huber loss
#
# Your 78-minute journey is an **outlier**: a value far from the others. To allow for outliers, we need a distribution
# that falls more slowly. The Laplace distribution has $|r|$ in its exponent in place of $r^2$. With a fixed width $s$,
#
# $$
# \begin{aligned}
# p(y \mid \mathbf{x}) &= \frac{1}{2s} \exp\left(-\frac{|r|}{s}\right), \\
# \ell &= \frac{|r|}{s} + \ln(2s).
# \end{aligned}
# $$
#
# Dropping the constants leaves $|r|$, the **L1 loss**. Its mean is the mean absolute error (MAE).
#
# The **Huber loss** combines the two. It is the squared loss up to a threshold $\kappa$ (kappa), and continues from
# there as a straight line:
#
# $$
# \ell = \begin{cases}
# \tfrac12 r^2 & \text{if } |r| \le \kappa, \\
# \kappa\,\big(|r| - \tfrac12\kappa\big) & \text{otherwise.}
# \end{cases}
# $$
#
# The threshold has the same units as the target. PyTorch's `nn.HuberLoss` calls it `delta`, and its default is 1. Here
# are the three losses as functions of the residual.


# %%
def squared(r):
    return r**2 / 2


def absolute(r):
    return r.abs()


def huber(r, kappa=1.0):
    linear = kappa * (r.abs() - kappa / 2)
    return torch.where(r.abs() <= kappa, r**2 / 2, linear)


regression_losses = {"squared": squared, "L1": absolute, "Huber": huber}

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Only the squared loss has an unlimited derivative"}] tags=["hide-input", "slide"]
# @title Plot the three losses and their derivatives
STYLES = [
    {"color": plots.BLUE},
    {"color": plots.ORANGE, "ls": "--"},
    {"color": plots.INK, "ls": ":"},
]
fig, (left, right) = plt.subplots(1, 2, figsize=(7.4, 3.3))
for (name, loss_fn), style in zip(regression_losses.items(), STYLES):
    r = torch.linspace(-3, 3, 400, requires_grad=True)
    loss_fn(r).sum().backward()
    left.plot(r.detach(), loss_fn(r).detach(), lw=2.2, label=name, **style)
    right.plot(r.detach(), r.grad, lw=2.2, **style)
left.set(title="The loss", xlabel="residual $r$", ylabel=r"$\ell$")
right.set(title="Its derivative", xlabel="residual $r$")
right.set(ylabel=r"$\partial \ell / \partial \hat{y}$")
fig.legend(loc="outside lower center", ncols=3)
plots.show(
    "Squared, L1 and Huber losses with their derivatives. Only the "
    "derivative of the squared loss grows without limit."
)

# %% [markdown] slides=[{"text": ["The best prediction", "For the squared loss this", "For L1, the", "Predict."]}] tags=["slide"]
# Gradient descent uses only the derivative, so the right panel shows how strongly one example changes the prediction.
# For the squared loss the derivative is $r$, so one outlier can have more effect than many ordinary examples. For L1
# it is $+1$ or $-1$, even when the prediction is almost exact. Huber's derivative shrinks to zero with the residual,
# which helps training to converge, and its size is never more than $\kappa$.
#
# ### Outliers, the mean and the median
#
# Now we can return to the journeys. The best prediction is the one at which the five derivatives add up to zero. For
# the squared loss this means $\sum_i (\hat{y} - y_i) = 0$, so $\hat{y}$ is the mean. For L1, the values $+1$ and $-1$
# cancel when there are as many targets above $\hat{y}$ as below it, so $\hat{y}$ is the median.
#
# **Predict.** With a threshold of 5 minutes, will Huber's best prediction be nearer to the mean or to the median?

# %% slides=[{"show": ["output"], "text": ["The outlier's derivative"], "title": "Huber's best prediction is close to the median"}] tags=["slide"]
journeys = torch.tensor([28.0, 30.0, 31.0, 33.0, 78.0])
candidates = torch.arange(20, 60, 0.25)  # the predictions that we try
residuals = candidates.unsqueeze(1) - journeys  # (160 candidates, 5 journeys)

mean_losses = {
    "squared": squared(residuals).mean(dim=1),
    "L1": absolute(residuals).mean(dim=1),
    "Huber": huber(residuals, kappa=5).mean(dim=1),
}
for name, losses in mean_losses.items():
    print(f"{name:7} loss is lowest at {candidates[losses.argmin()]} minutes")

# %% [markdown]
# Huber's answer is close to the median. The outlier's derivative is limited to $-5$. The other four journeys cancel it
# when the prediction is $5/4$ above their own mean of 30.5.
#
# The same thing happens when a model has inputs. We make 40 noisy points near the line $y = 2x + 1$, move four of them
# far upwards, and fit a line by gradient descent with each loss.


# %%
def make_points(seed, outliers=4):
    torch.manual_seed(seed)
    x = torch.linspace(-2, 2, 40)
    y = 2 * x + 1 + 0.5 * torch.randn(40)
    y[torch.randperm(40)[:outliers]] += 15  # points chosen at random
    return x, y


def fit_line(x, y, loss_fn):
    w = torch.zeros(1, requires_grad=True)
    b = torch.zeros(1, requires_grad=True)
    for _ in range(150):
        loss = loss_fn(w * x + b - y).mean()
        loss.backward()
        with torch.no_grad():
            w -= 0.1 * w.grad
            b -= 0.1 * b.grad
        w.grad = b.grad = None
    return w.item(), b.item()


x, y = make_points(seed=0)
for name, loss_fn in regression_losses.items():
    w, b = fit_line(x, y, loss_fn)
    print(f"{name:7} w ≈ {w:.2f}, b ≈ {b:.2f}")

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The L1 and Huber losses are robust to outliers"}] tags=["hide-input", "slide"]
# @title Plot the three lines, and repeat the experiment with ten seeds
distances = {name: [] for name in regression_losses}
for seed in range(10):
    x, y = make_points(seed)
    for name, loss_fn in regression_losses.items():
        w, b = fit_line(x, y, loss_fn)
        distances[name].append((w * x + b - (2 * x + 1)).abs().mean().item())

fig, (left, right) = plt.subplots(1, 2, figsize=(7.6, 3.4))
x, y = make_points(seed=0)
left.scatter(x, y, s=14, color=plots.GREY)
for (name, loss_fn), style in zip(regression_losses.items(), STYLES):
    w, b = fit_line(x, y, loss_fn)
    left.plot(x, w * x + b, lw=2.2, label=name, **style)
left.set(title="One dataset", xlabel="$x$", ylabel="$y$")
fig.legend(loc="outside lower center", ncols=3)
plots.spread(distances, xlabel="mean distance from the true line", ax=right)
right.set(title="Ten datasets", xlim=0)
plots.show(
    "Four outliers move the line of the squared loss above the other points. "
    "The L1 and Huber lines stay on them."
)

# %% [markdown]
# With the squared loss, four outliers move the line away from the other 36 points. The L1 and Huber lines stay close
# to the true line, and we call these losses **robust** to outliers. The right panel has one dot for each seed, and
# shows the same result on ten datasets.
#
# This does not make the squared loss wrong. If the outliers are typing errors, you want to ignore them. But if they
# are real, and you need the total time of a year's journeys, then the mean is the right prediction and the median is
# much too low.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    for robust in ("L1", "Huber"):
        gains = np.subtract(distances["squared"], distances[robust])
        claim(f"{robust} is closer on every dataset", gains > 0)
        claim(f"how much closer {robust} is", gains.mean(), 1.2, 1.6)
        claim(f"distance of the {robust} line", distances[robust], high=0.45)

# %% [markdown] slides=[{"text": ["\\begin{aligned} P &=", "The residuals are", "Their absolute values", "Predict."]}] tags=["slide"]
# ### Reductions: mean, sum and none
#
# A mini-batch with several outputs for each example gives a matrix of losses, but `backward` needs one number. The way
# of combining the losses is called the **reduction**. Take these predictions $P$ and targets $Y$, with one example in
# each row:
#
# $$
# \begin{aligned}
# P &= \begin{pmatrix} 5 & 9 & 5 & 5 \\ 9 & 8 & 7 & 9 \\ 7 & 5 & 6 & 5 \end{pmatrix}, \\[4pt]
# Y &= \begin{pmatrix} 0 & 1 & 4 & 3 \\ 0 & 3 & 1 & 4 \\ 4 & 4 & 1 & 3 \end{pmatrix}.
# \end{aligned}
# $$
#
# The residuals are $(5, 8, 1, 2)$, $(9, 5, 6, 5)$ and $(3, 1, 5, 2)$. Their absolute values add up to
# $16 + 25 + 11 = 52$, and their squares add up to $94 + 167 + 39 = 300$.
#
# **Predict.** To get the mean squared error, does PyTorch divide 300 by the 3 examples or by the 12 entries?

# %% slides=[{"lines": ["loss_fn = nn.MSELoss()", "print(f\"MSE:  "], "text": ["The default, reduction=\"mean\","], "title": "PyTorch divides by the number of entries"}] tags=["slide"]
P = torch.tensor([[5.0, 9, 5, 5], [9, 8, 7, 9], [7, 5, 6, 5]])
Y = torch.tensor([[0.0, 1, 4, 3], [0, 3, 1, 4], [4, 4, 1, 3]])

loss_fn = nn.MSELoss()  # first make the loss function, then call it
print(f"MSE:       {loss_fn(P, Y):.4f}")
print(f"L1:        {F.l1_loss(P, Y):.4f}")
print(f"summed L1: {F.l1_loss(P, Y, reduction='sum'):.4f}")
print(f"Huber:     {F.huber_loss(P, Y):.4f} (ours: {huber(P - Y).mean():.4f})")
print(F.l1_loss(P, Y, reduction="none"))

# %% [markdown] slides=[{"text": ["With C classes,", "Their outputs \\mathbf{z}", "Probabilities must be", "p_j = \\frac{e^{z_j}}{\\sum_k"], "title": "Softmax turns logits into probabilities"}] tags=["slide"]
# The default, `reduction="mean"`, divides by all 12 entries: $300/12 = 25$ and $52/12 = 4.3333$. With `"sum"` there is
# no division. With `"none"` you get the separate losses, which is useful for finding the worst examples. Each loss
# exists as a class, such as `nn.MSELoss`, and as a function, such as `F.mse_loss`, where `F` is the usual name for
# `torch.nn.functional`. The prediction is always the first argument.
#
# Many textbooks, and our earlier chapters, use the **$1/2n$ convention**. They add all the squares and divide by $2n$,
# so that the 2 cancels in the derivative. Here there are $n = 3$ examples, which gives $300/6 = 50$. A constant factor
# does not move the minimum, but it multiplies the gradient. For plain gradient descent, this has the same effect as
# changing the learning rate. That is also why we prefer the mean to the sum: with a sum, a larger batch size gives
# larger updates.
#
# ## Classification losses
#
# In classification we usually care about accuracy. But a tiny change to a weight almost never changes a predicted
# class, so the gradient of the accuracy is zero almost everywhere, as it was for the
# [step function in chapter 2](02_hidden_layers.ipynb#Why-the-step-function-gives-no-gradient). We therefore report the
# accuracy, but train on a likelihood. For that, the network must give a probability to each class.
#
# ### Logits and softmax
#
# With $C$ classes, the last linear layer has $C$ units. Their outputs $\mathbf{z}$ are called **logits**, and can be
# any real numbers. Probabilities must be positive and add up to 1. So we apply the exponential function to make each
# logit positive, and then divide by the total. This function is the **softmax**:
#
# $$
# p_j = \frac{e^{z_j}}{\sum_k e^{z_k}}.
# $$

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Only the differences between logits matter"}] tags=["hide-input", "slide"]
# @title Plot the softmax of three sets of logits
fig, panels = plt.subplots(1, 3, figsize=(7.4, 2.7), sharey=True)
for ax, values in zip(panels, [(1, 2, 0), (11, 12, 10), (3, 6, 0)]):
    heights = torch.tensor(values).float().softmax(dim=0)
    bars = ax.bar(range(3), heights, color=plots.BLUE, width=0.65)
    ax.bar_label(bars, fmt="%.3f", padding=2, fontsize=9.5)
    ax.set(title=f"Logits {values}", xlabel="class")
    ax.set(xticks=range(3), ylim=(0, 1.08))
panels[0].set(ylabel="probability")
plots.show(
    "Softmax of three sets of logits. Adding 10 changes nothing. Multiplying "
    "by 3 gives most of the probability to the largest logit."
)

# %% [markdown] slides=[{"text": ["If the true", "\\ell = -\\ln", "An untrained network"], "title": "Cross-entropy is the loss for classification"}] tags=["slide"]
# Adding 10 to every logit changes nothing, because it multiplies the numerator and the denominator by the same factor
# $e^{10}$. Only the differences between logits matter. Multiplying the logits by 3 makes these differences larger, so
# the network becomes more confident. The largest logit always gets the largest probability. So if you only need the
# predicted class, use `logits.argmax(dim=1)`, which gives the position of the largest logit in each row.
#
# ### Cross-entropy
#
# If the true class is $c$, the model gives the target the probability $p_c$. We take the negative logarithm, and use
# $\ln(a/b) = \ln a - \ln b$:
#
# $$
# \ell = -\ln p_c = \ln\Big(\sum_k e^{z_k}\Big) - z_c.
# $$
#
# This is the **cross-entropy** loss, also called the log loss. Papers often write it as $-\sum_j y_j \ln p_j$, where
# $\mathbf{y}$ is the one-hot label: 1 at position $c$ and 0 elsewhere. Only the term with $j = c$ remains in that sum.
# An optional section [explains the name](#Going-deeper:-Entropy-and-KL-divergence).
#
# The loss is near zero when $p_c$ is near 1, and it grows without limit as $p_c$ approaches 0. An untrained network
# gives each class a probability of about $1/C$, so you should expect a first loss of about $\ln C$.
#
# For example, take the logits $(1, 2)$. Classes are counted from 0, and the true class is 1. Then
# $p_1 = e^2 / (e^1 + e^2) = 0.7311$, and the loss is $-\ln p_1 = 0.3133$.
#
# For a batch, use the rows of $P$ as logits for four classes, with the true classes 0, 1 and 2. We may subtract the
# true class's logit from its whole row, which leaves $\ell = \ln \sum_k e^{z_k - z_c}$:
#
# $$
# \begin{aligned}
# \ell_1 &= \ln(1 + e^4 + 1 + 1) = 4.0535, \\
# \ell_2 &= \ln(e + 1 + e^{-1} + e) = 1.9176, \\
# \ell_3 &= \ln(e + e^{-1} + 1 + e^{-1}) = 1.4938.
# \end{aligned}
# $$
#
# The first example has the largest loss, because its logits give a high probability to a wrong class. The mean is
# 2.4883.

# %% slides=[{"lines": ["loss_fn = nn.CrossEntropyLoss()", "losses = -p[torch.arange(3),"], "text": ["We gave nn.CrossEntropyLoss", "It applies the"], "title": "CrossEntropyLoss takes logits"}] tags=["slide"]
loss_fn = nn.CrossEntropyLoss()
loss = loss_fn(torch.tensor([[1.0, 2.0]]), torch.tensor([1]))
print(f"logits (1, 2), class 1: {loss:.4f}")

labels = torch.tensor([0, 1, 2])
p = P.exp() / P.exp().sum(dim=1, keepdim=True)  # softmax within each row
losses = -p[torch.arange(3), labels].log()  # pick each row's true class

print("each example of P:", losses)
print(f"mean by hand:         {losses.mean():.4f}")
print(f"CrossEntropyLoss:     {loss_fn(P, labels):.4f}")
print(f"log_softmax, NLLLoss: {nn.NLLLoss()(P.log_softmax(dim=1), labels):.4f}")

# %% [markdown] slides=[{"text": ["\\frac{\\partial}{\\partial z_j} \\ln", "\\frac{\\partial \\ell}{\\partial z_j}", "The gradient is"], "title": "The gradient is the prediction minus the target"}] tags=["slide"]
# We gave `nn.CrossEntropyLoss` the logits and the class numbers. **It applies the softmax itself**, so your model must
# not. The last line shows its two steps. `log_softmax` turns logits into the logarithms of the probabilities. Then
# `nn.NLLLoss` picks the true class in each row, changes the sign and takes the mean. Despite its name, `NLLLoss` takes
# no logarithm.
#
# ### The gradient of cross-entropy
#
# Backpropagation [starts at the output units](03_backpropagation.ipynb#Errors-of-the-output-layer), with the partial
# derivatives $\delta_j = \partial \ell / \partial z_j$. Our loss has two terms. For the first, the derivative of
# $\ln u$ is the derivative of $u$ divided by $u$, and only $e^{z_j}$ in the sum depends on $z_j$:
#
# $$
# \frac{\partial}{\partial z_j} \ln \sum_k e^{z_k} = \frac{e^{z_j}}{\sum_k e^{z_k}} = p_j.
# $$
#
# The second term is $-z_c$. Its derivative is $-1$ if $j = c$, and 0 otherwise. With the one-hot label, that is $-y_j$.
# Together,
#
# $$
# \frac{\partial \ell}{\partial z_j} = p_j - y_j,
# \quad\text{or}\quad
# \boldsymbol{\delta} = \mathbf{p} - \mathbf{y}.
# $$
#
# The gradient is the prediction minus the target, just as for a linear unit with the squared loss. The rest of
# backpropagation does not change. We check the formula against autograd, with `reduction="sum"` so that each row is
# the gradient of one example's loss.

# %%
logits = P.double().requires_grad_()
F.cross_entropy(logits, labels, reduction="sum").backward()

by_hand = P.double().softmax(dim=1) - F.one_hot(labels, num_classes=4)
print(by_hand.numpy().round(3))
print("same as autograd:", torch.allclose(by_hand, logits.grad))

# %% [markdown]
# Each row has one negative entry, at its true class. Gradient descent moves against the gradient, so it raises the
# logit of the true class and lowers the others.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("difference from autograd", (logits.grad - by_hand).abs(), high=1e-12)

# %% [markdown]
# ### Training a classifier with cross-entropy
#
# Let us use the new loss. We take 500 images of handwritten digits from scikit-learn, each with 8 × 8 pixels. We scale
# the pixels to the range 0 to 1 and subtract each pixel's mean. The model is one linear
# layer with ten logits, which is known as **softmax regression**. In this chapter we only ask how well a loss fits the
# training examples, so we measure the accuracy on these same images.

# %%
from sklearn.datasets import load_digits

digits = load_digits()
pixels = torch.tensor(digits.data[:500] / 16, dtype=torch.float32)
pixels -= pixels.mean(dim=0)
digit_labels = torch.tensor(digits.target[:500])


def train_on_digits(loss_fn, seed, lr=10, weight_scale=0.1, updates=150):
    """Return the loss before each update, and the final accuracy."""
    torch.manual_seed(seed)
    W = (weight_scale * torch.randn(10, 64)).requires_grad_()
    b = torch.zeros(10, requires_grad=True)
    losses = []
    for _ in range(updates):
        loss = loss_fn(pixels @ W.T + b, digit_labels)
        loss.backward()
        with torch.no_grad():
            W -= lr * W.grad
            b -= lr * b.grad
        W.grad = b.grad = None
        losses.append(loss.item())
    predictions = (pixels @ W.T + b).argmax(dim=1)
    return losses, (predictions == digit_labels).float().mean().item()


losses, accuracy = train_on_digits(nn.CrossEntropyLoss(), seed=0)
print(f"first loss ≈ {losses[0]:.3f}, last loss ≈ {losses[-1]:.3f}")
print(f"training accuracy ≈ {accuracy:.1%}")

# %% [markdown]
# The loss starts near $\ln 10 = 2.303$, as we expected, and falls almost to zero. (A learning rate of 10 works only
# because this model is so simple. Deeper networks need much smaller ones.)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("first loss", losses[0], 2.15, 2.5)
    claim("last loss", losses[-1], 0, 0.05)
    claim("training accuracy", accuracy, low=0.99)

# %% [markdown] slides=[{"text": ["We fix the", "p = \\frac{e^z}{e^0", "The loss is", "\\ell = -y"], "title": "Two classes need only one logit"}] tags=["slide"]
# ### Binary cross-entropy
#
# Only differences between logits matter, so two classes need only one logit. We fix the logit of class 0 at zero, and
# call the other one $z$. The softmax then gives class 1 the probability
#
# $$
# p = \frac{e^z}{e^0 + e^z} = \frac{1}{1 + e^{-z}} = \sigma(z).
# $$
#
# So the sigmoid is the softmax for two classes. The label is 1 with probability $p$ and 0 with probability $1 - p$,
# which is called a Bernoulli distribution. The loss is $-\ln p$ when $y = 1$, and $-\ln(1 - p)$ when $y = 0$. One
# formula covers both cases, and is called **binary cross-entropy** (BCE):
#
# $$
# \ell = -y \ln p - (1 - y) \ln(1 - p).
# $$
#
# It is a special case of cross-entropy, so its gradient is $\partial \ell / \partial z = p - y$. A single linear unit
# trained with this loss is called **logistic regression**, although it is a classifier. Here is a batch of three.
#
# | Logit $z$ | $p = \sigma(z)$ | Label $y$ | Probability of the label | Loss |
# | --: | --: | :-: | --: | --: |
# | $-0.396$ | 0.4023 | 0 | 0.5977 | 0.5146 |
# | $-0.240$ | 0.4403 | 1 | 0.4403 | 0.8203 |
# | $-1.196$ | 0.2322 | 1 | 0.2322 | 1.4602 |
#
# The mean is 0.9317. PyTorch has two versions of this loss. `nn.BCELoss` takes probabilities. `nn.BCEWithLogitsLoss`
# takes logits and applies the sigmoid itself. Prefer the second, for a reason that we will
# [see below](#Numerical-stability-and-log-sum-exp).

# %%
z = torch.tensor([-0.396, -0.240, -1.196])
y = torch.tensor([0.0, 1.0, 1.0])
p = z.sigmoid()
losses = -y * p.log() - (1 - y) * (1 - p).log()

print(f"by hand:           {losses.mean():.4f}")
print(f"sigmoid, BCELoss:  {nn.BCELoss()(p, y):.4f}")
print(f"BCEWithLogitsLoss: {nn.BCEWithLogitsLoss()(z, y):.4f}")

# %% [markdown]
# ### Multi-label classification
#
# So far, each example has belonged to exactly one class. That is **multi-class classification**. But a photograph can
# show a dog *and* a beach, or neither. In **multi-label classification**, any number of the $C$ labels can be true.
#
# Softmax is wrong for this task, because its probabilities add up to 1: it cannot give 90% to "dog" and also 90% to
# "beach". Instead, we treat each label as a separate yes-or-no question, with its own logit, sigmoid and binary
# cross-entropy. The target is a row of zeros and ones.

# %%
# Two photographs. The three labels are dog, beach and car.
logits = torch.tensor([[3.0, 2.0, -2.0], [-3.0, -1.0, -2.0]])
targets = torch.tensor([[1.0, 1.0, 0.0], [0.0, 0.0, 0.0]])

print(f"loss: {nn.BCEWithLogitsLoss()(logits, targets):.4f}")
print("probabilities:", logits.sigmoid().numpy().round(2), sep="\n")
print("predictions:", (logits > 0).int().numpy(), sep="\n")

# %% [markdown]
# The first photograph gets two labels, and the second gets none. We predict a label when its logit is above 0, because
# $\sigma(0) = 0.5$. The loss is the mean over all six entries.
#
# ### Why squared error learns slowly on classes
#
# Why not keep the squared loss, and apply it to the probability? The loss $\frac12(p - y)^2$ with $p = \sigma(z)$ is
# also smallest when the prediction is correct. The problem is its gradient. By the chain rule, it contains the
# derivative of the sigmoid, $p\,(1 - p)$:
#
# $$
# \frac{\partial}{\partial z}\, \tfrac12 (p - y)^2 = (p - y)\;p\,(1 - p).
# $$
#
# Cross-entropy uses the same sigmoid, but its logarithm cancels this factor. For example, with $y = 1$ the derivative
# of $-\ln p$ is $-1/p$, and multiplying it by $p\,(1 - p)$ leaves $p - 1$.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Squared error hardly corrects a confident mistake"}] tags=["hide-input", "slide"]
# @title Plot the two losses and their gradients
z = torch.linspace(-8, 8, 400)
p = z.sigmoid()
fig, (left, right) = plt.subplots(1, 2, figsize=(7.4, 3.4))
left.plot(z, -p.log(), label="cross-entropy")
left.plot(z, (p - 1) ** 2 / 2, "--", label="squared error")
right.plot(z, 1 - p)
right.plot(z, (1 - p) * p * (1 - p), "--")
left.set(title="The loss when $y = 1$", ylabel=r"$\ell$")
right.set(title="The size of its gradient")
right.set(ylabel=r"$|\partial \ell / \partial z|$")
for ax in (left, right):
    ax.axvspan(-8, 0, color=plots.GREY, alpha=0.12, lw=0)
    ax.set(xlabel="logit $z$", xlim=(-8, 8), xticks=range(-8, 9, 4))
    ax.set_ylim(0, 1.15 * ax.get_ylim()[1])
    for place, word in [(0.25, "wrong class"), (0.75, "correct class")]:
        ax.text(place, 0.92, word, ha="center", transform=ax.transAxes)
fig.legend(loc="outside lower center", ncols=2)
plots.show(
    "For a confident mistake, the size of the gradient approaches 1 for "
    "cross-entropy and 0 for squared error."
)

# %% [markdown] slides=[{"text": ["Task | Output", "Binary: yes or", "Multi-class: one of", "Multi-label: any of", "Regression: a number", "Regression with outliers"], "title": "The task decides the output layer and the loss"}, {"text": ["Let m be", "\\ln \\sum_k e^{z_k}", "Predict."]}] tags=["slide"]
# In the white half of each panel the prediction is correct, and both gradients approach zero, as they should. On the
# far left the network is confident and wrong. There the gradient of cross-entropy is largest. The gradient of the
# squared error is almost zero, because the sigmoid is saturated, so the worst mistakes are corrected very slowly. A
# [later section](#Going-deeper:-Squared-error-against-cross-entropy-in-training) measures the effect on training.
#
# ## Choosing the output layer and the loss
#
# This table collects what we have derived. In every row, the model ends with a linear layer, and has no activation
# function after it. The batch has $n$ examples, and `long` is PyTorch's 64-bit integer type.
#
# | Task | Output units | Loss | Targets | To read the output |
# | --- | :-: | --- | --- | --- |
# | Regression: a number | 1 | `MSELoss` | float `(n,1)` | as it is |
# | Regression with outliers | 1 | `HuberLoss` or `L1Loss` | float `(n,1)` | as it is |
# | Regression: $m$ numbers | $m$ | any of those three | float `(n,m)` | as it is |
# | Binary: yes or no | 1 | `BCEWithLogitsLoss` | float `(n,1)` | `z > 0`, or sigmoid |
# | Multi-class: one of $C$ classes | $C$ | `CrossEntropyLoss` | long `(n,)` | `argmax`, or softmax |
# | Multi-label: any of $C$ labels | $C$ | `BCEWithLogitsLoss` | float `(n,C)` | `z > 0`, or sigmoid |
#
# A binary task can also be treated as a multi-class task with $C = 2$. The next chapters do this, so that the same
# code works for any number of classes.
#
# ## Numerical stability and log-sum-exp
#
# Why do PyTorch's losses take logits, and not probabilities? The reason is the limited range of a computer's numbers.
# The largest `float32` is about $3.4 \times 10^{38}$, which is $e^{88.7}$. A larger result **overflows** and becomes
# `inf`. A result that is too close to zero **underflows** and becomes 0.
#
# We can avoid both problems, because we are free to subtract the same number from every logit. Let $m$ be the largest
# logit, and take the factor $e^m$ out of the sum:
#
# $$
# \ln \sum_k e^{z_k} = m + \ln \sum_k e^{z_k - m}.
# $$
#
# Now no exponent is above zero, so nothing overflows. One exponent is exactly zero, so the sum is at least 1 and its
# logarithm is finite. This is the **log-sum-exp trick**, and `torch.logsumexp` uses it.
#
# **Predict.** The logits $(101, 102)$ and $(-201, -200)$ are $(1, 2)$ plus a constant. What loss should they give for
# class 1? What happens without the trick?


# %% slides=[{"show": ["output"], "text": ["The naive version", "The stable version"], "title": "The loss is the same, but the naive version fails"}] tags=["slide"]
def naive_loss(z, c):
    p = z.exp() / z.exp().sum()
    return -p[c].log()


def stable_loss(z, c):
    shifted = z - z.max()
    return shifted.exp().sum().log() - shifted[c]


print("logits             naive    stable   PyTorch")
for values in [(1, 2), (101, 102), (-201, -200), (60, -60)]:
    z, c = torch.tensor(values).float(), torch.tensor(1)
    naive, stable = naive_loss(z, c), stable_loss(z, c)
    built_in = F.cross_entropy(z, c)
    print(f"{str(values):14}{naive:10.4f}{stable:10.4f}{built_in:10.4f}")

# %% [markdown]
# The naive version divides infinity by infinity in the second row, and zero by zero in the third. Both give **NaN**,
# which means "not a number". Any calculation with a NaN gives NaN, so it soon spreads to all the weights. In the last
# row the probability underflows to zero, and its logarithm is minus infinity. The stable version never computes the
# probability, and it agrees with PyTorch in every row.
#
# Binary cross-entropy has the same problem. Take a confident mistake: the label is 0 and the logit is 20. The loss
# should be about 20, and its gradient $p - y$ should be about 1.

# %%
z, y = torch.tensor([20.0], requires_grad=True), torch.tensor([0.0])

loss = nn.BCEWithLogitsLoss()(z, y)
loss.backward()
print(f"BCEWithLogitsLoss: loss {loss:5.1f}, gradient {z.grad.item()}")

z.grad = None
loss = nn.BCELoss()(z.sigmoid(), y)
loss.backward()
print(f"sigmoid, BCELoss:  loss {loss:5.1f}, gradient {z.grad.item()}")

# %% [markdown] slides=[{"text": ["It seems natural", "If they then", "\\begin{aligned} p_c &=", "Predict."]}] tags=["slide"]
# In `float32`, $\sigma(20)$ is rounded to exactly 1. `BCELoss` then needs $-\ln 0$, and replaces it with 100. Worse,
# the sigmoid's derivative $p\,(1 - p)$ is exactly zero, so the network learns nothing from this mistake.
#
# ## Common mistakes with losses
#
# ### The loss floor: a sigmoid or softmax before cross-entropy
#
# It seems natural that a classifier should output probabilities, so many programs put a sigmoid or a softmax after the
# last layer. If they then use `CrossEntropyLoss`, it treats these probabilities as logits, and applies its own softmax.
# There is no error message, because any real numbers are valid logits.
#
# But these "logits" have been squashed into the range from 0 to 1. The best possible output is 1 for the true class
# and 0 for the other $C - 1$ classes. Even then,
#
# $$
# \begin{aligned}
# p_c &= \frac{e^1}{e^1 + (C - 1)\,e^0}, \\
# \ell &= -\ln p_c = \ln\left(1 + \frac{C - 1}{e}\right).
# \end{aligned}
# $$
#
# This is a floor, or lower bound, for the loss. No amount of training can go below it.
#
# | Classes $C$ | First loss, $\ln C$ | Floor | Highest $p_c$ |
# | --: | --: | --: | --: |
# | 2 | 0.693 | 0.313 | 73.1% |
# | 10 | 2.303 | 1.461 | 23.2% |
# | 1,000 | 6.908 | 5.909 | 0.3% |
#
# **Predict.** We train the digit classifier with this mistake, from ten seeds. Will its accuracy show the problem?

# %%
variants = {
    "logits (correct)": F.cross_entropy,
    "sigmoid first": lambda z, y: F.cross_entropy(z.sigmoid(), y),
    "softmax first": lambda z, y: F.cross_entropy(z.softmax(dim=1), y),
}
curves, accuracies = {}, {}
for name, loss_fn in variants.items():
    runs = [train_on_digits(loss_fn, seed) for seed in range(10)]
    curves[name] = np.array([losses for losses, _ in runs])
    accuracies[name] = np.mean([accuracy for _, accuracy in runs])
    last = curves[name][:, -1].mean()
    print(f"{name:17} loss ≈ {last:.3f}, accuracy ≈ {accuracies[name]:.1%}")

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The accuracy hides the mistake, but the loss has a floor"}] tags=["hide-input", "slide"]
# @title Plot the three loss curves
floor = math.log(1 + 9 / math.e)
fig, ax = plt.subplots()
for (name, runs), style in zip(curves.items(), ["-", "--", "-."]):
    plots.band(runs, label=name, linestyle=style, ax=ax)
ax.axhline(floor, color=plots.INK, lw=0.9, ls=":")
ax.text(150, floor - 0.05, r"the floor, $\ln(1 + 9/e)$", ha="right", va="top")
ax.set(xlabel="update", ylabel="cross-entropy", ylim=0)
ax.legend(loc="upper right")
plots.show(
    "Loss by update. With logits it falls almost to zero. After a sigmoid or "
    "a softmax it stops just above the floor."
)

# %% [markdown]
# The accuracy is only a little lower, because a sigmoid or a softmax does not change which output is largest. That is
# why this mistake often stays unnoticed. The loss shows it clearly: **if the loss stops just above 0.313 with two
# classes, or 1.461 with ten, look for a sigmoid or a softmax at the end of the model.**
#
# The mistake can also harm learning. The extra function can saturate, and then confident mistakes get almost no
# gradient, as with the squared error. [Chapter 7](07_mnist.ipynb#A-common-recipe-and-its-five-faults) and
# [chapter 8](08_spambase.ipynb#A-common-recipe-for-Spambase) measure the effect on real tasks.
#
# The fix is to end the model with a linear layer. When you need probabilities, call `logits.softmax(dim=1)` outside
# the model.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    for count, stated in [
        (2, [0.693, 0.313, 0.731]),
        (10, [2.303, 1.461, 0.232]),
        (1000, [6.908, 5.909, 0.003]),
    ]:
        lowest = F.cross_entropy(torch.eye(count)[0], torch.tensor(0)).item()
        exact = np.array([math.log(count), lowest, math.exp(-lowest)])
        claim(f"error in the row for {count}", abs(exact - stated), high=5e-4)
    claim("loss with logits", curves["logits (correct)"][:, -1], 0, 0.05)
    claim("accuracy with logits", accuracies["logits (correct)"], low=0.99)
    for wrong in ("sigmoid first", "softmax first"):
        claim(f"{wrong}: last loss", curves[wrong][:, -1].mean(), floor, 1.6)
        lost = accuracies["logits (correct)"] - accuracies[wrong]
        claim(f"{wrong}: accuracy lost", lost, 0.001, 0.03)

# %% [markdown]
# ### Wrong shapes and dtypes
#
# PyTorch's losses expect two kinds of target. `CrossEntropyLoss` and `NLLLoss` expect class numbers from 0 to $C - 1$,
# with the dtype `torch.long` and the shape `(n,)`. The other losses in our table work entry by entry. Give them float
# targets with exactly the shape of the output, even if every target is 0 or 1. Most other combinations raise an error,
# and you will probably meet some of these messages:
#
# | Loss | Mistake in the targets | The message contains | Fix |
# | --- | --- | --- | --- |
# | `CrossEntropyLoss` | float `(n,)` | "expected … Long" | `y.long()` |
# | `CrossEntropyLoss` | long `(n, 1)` | "multi-target not supported" | `y.squeeze(1)` |
# | `CrossEntropyLoss` | classes counted from 1 | "is out of bounds" | `y - 1` |
# | `BCEWithLogitsLoss` | long `(n, 1)` | "can't be cast" | `y.float()` |
# | `BCEWithLogitsLoss` | float `(n,)` | "must be the same as input size" | `y.unsqueeze(1)` |
#
# One wrong combination raises no error: a binary classifier with one logit, trained with `CrossEntropyLoss`.

# %%
logits = torch.tensor([[5.0], [-5.0]])
targets = torch.tensor([[0.0], [1.0]])  # both predictions are wrong

print(f"BCEWithLogitsLoss: {nn.BCEWithLogitsLoss()(logits, targets):.4f}")
# The z in the format prints -0.0 as 0.0.
print(f"CrossEntropyLoss:  {nn.CrossEntropyLoss()(logits, targets):z.4f}")

# %% [markdown]
# When the targets are floats with the shape of the output, `CrossEntropyLoss` reads each row as class probabilities.
# Here it sees a task with only one class, and the softmax of one logit is always 1. So the loss is zero from the first
# update, and the network learns nothing.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    column = torch.tensor([[0], [1], [1]])
    for function, outputs, bad, words, fixed in [
        (F.cross_entropy, 2, column[:, 0].float(), "Long", column[:, 0]),
        (
            F.cross_entropy,
            2,
            column,
            "multi-target not supported",
            column[:, 0],
        ),
        (
            F.cross_entropy,
            2,
            column[:, 0] + 1,
            "is out of bounds",
            column[:, 0],
        ),
        (nn.BCEWithLogitsLoss(), 1, column, "can't be cast", column.float()),
        (
            nn.BCEWithLogitsLoss(),
            1,
            column[:, 0].float(),
            "must be the same as input size",
            column.float(),
        ),
    ]:
        message = ""
        try:
            function(torch.zeros(3, outputs), bad)
        except (RuntimeError, ValueError, IndexError) as error:
            message = str(error)
        claim(f"the error message contains '{words}'", words in message)
        repaired = function(torch.zeros(3, outputs), fixed)
        claim("the loss after the fix, ln 2", repaired, 0.6931, 0.6932)

# %% [markdown]
# ### Accidental broadcasting in regression
#
# A network with one output returns the shape `(n, 1)`, but the targets often have the shape `(n,)`.
#
# **Predict.** These predictions are perfect. What is their mean squared error?

# %% slides=[{"lines": ["predictions = torch.tensor([[1.0],", "print(residuals)"], "text": ["These predictions are"]}, {"show": ["output"], "text": ["So every prediction"], "title": "Broadcasting gives perfect predictions a positive loss"}] tags=["slide"]
predictions = torch.tensor([[1.0], [2.0], [3.0]])  # shape (3, 1)
targets = torch.tensor([1.0, 2.0, 3.0])  # shape (3,)

residuals = predictions - targets
print(residuals)
print(f"MSE with different shapes: {(residuals**2).mean():.4f}")

residuals = predictions - targets.unsqueeze(1)
print(f"MSE with the same shape:   {(residuals**2).mean():.4f}")

# %% [markdown]
# Broadcasting treats the targets as a row, and a column minus a row is a square matrix. So *every* prediction is
# compared with *every* target. `nn.MSELoss` returns the same wrong number, with only a warning that is easy to miss.
#
# What does a model learn from this loss? Each prediction should now be close to all the targets at once. We know from
# the journeys which number does that best: their mean. Let us fit a line to points without outliers, in both ways.

# %%
x, y = make_points(seed=0, outliers=0)
lines = {
    "shapes (n,) and (n,)": fit_line(x, y, squared),
    "shapes (n, 1) and (n,)": fit_line(x.unsqueeze(1), y, squared),
}
for name, (w, b) in lines.items():
    print(f"{name:23} w ≈ {w:z.2f}, b ≈ {b:.2f}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the two lines
fig, ax = plt.subplots(figsize=(6.4, 3.3))
ax.scatter(x, y, s=14, color=plots.GREY)
for (name, (w, b)), style in zip(lines.items(), ["-", "--"]):
    ax.plot(x, w * x + b, style, label=name)
ax.set(xlabel="$x$", ylabel="$y$")
ax.legend()
plots.show(
    "With the same shapes, the fitted line follows the points. With "
    "broadcasting it is flat, at the mean of the targets."
)

# %% [markdown]
# With broadcasting, the model ignores its input and always predicts the mean. Its MSE is then the mean squared
# distance of the targets from their mean, which is their variance. If your regression model predicts almost the same
# value for every input, check the shapes first. To prevent the mistake, write
# `assert predictions.shape == targets.shape` before the loss.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
import warnings

from mlpcourse import claims

with claims() as claim:
    good, flat = lines.values()
    claim("w with the same shapes", good[0], 1.7, 2.3)
    claim("w with broadcasting", flat[0], -0.001, 0.001)
    claim("b minus the mean target", flat[1] - y.mean(), -0.001, 0.001)
    stalled = ((flat[0] * x[:, None] + flat[1] - y) ** 2).mean()
    claim("MSE over the variance", stalled / y.var(correction=0), 0.999, 1.001)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        claim("MSELoss", nn.MSELoss()(predictions, targets), 1.333, 1.334)
    claim("MSELoss gives a warning", len(caught) == 1)

# %% [markdown]
# ## Going deeper: Entropy and KL divergence
#
# The name "cross-entropy" comes from information theory, and papers use two related terms from there. Suppose that the
# label of an input is uncertain: class $j$ occurs with the true probability $q_j$. Our model predicts $p_j$. The loss
# is $-\ln p_j$ in a fraction $q_j$ of the cases, so the average loss is
#
# $$
# H(\mathbf{q}, \mathbf{p}) = -\sum_j q_j \ln p_j.
# $$
#
# This is the cross-entropy of the two distributions. Our earlier formula is the special case in which $\mathbf{q}$ is
# one-hot. A perfect model predicts $\mathbf{p} = \mathbf{q}$, and its average loss is called the **entropy**:
#
# $$
# H(\mathbf{q}) = -\sum_j q_j \ln q_j.
# $$
#
# The entropy measures how uncertain the label is. It is 0 when one class is certain (we take $0 \ln 0 = 0$), and
# $\ln C$ when all classes are equally probable. With the natural logarithm, its unit is the **nat**. Divide by $\ln 2$
# to get **bits**: a fair coin has an entropy of one bit.
#
# The extra loss of an imperfect model is the **Kullback-Leibler divergence**, or **KL divergence**:
#
# $$
# \begin{aligned}
# \operatorname{KL}(\mathbf{q} \,\|\, \mathbf{p}) &= H(\mathbf{q}, \mathbf{p}) - H(\mathbf{q}) \\
# &= \sum_j q_j \ln \frac{q_j}{p_j}.
# \end{aligned}
# $$
#
# It is never negative. To see why, use the inequality $\ln u \le u - 1$ with $u = p_j / q_j$:
#
# $$
# \begin{aligned}
# -\operatorname{KL}(\mathbf{q} \,\|\, \mathbf{p}) &= \sum_j q_j \ln \frac{p_j}{q_j} \\
# &\le \sum_j (p_j - q_j) \\
# &= 1 - 1 = 0.
# \end{aligned}
# $$
#
# The two sides are equal only if every $u$ is 1, that is, if $\mathbf{p} = \mathbf{q}$. Here is an input whose label is
# 1 in 80% of the cases, and a model that predicts 50%.

# %%
q = torch.tensor([[0.2, 0.8]])  # the true probabilities
logits = torch.tensor([[0.0, 0.0]])
log_p = logits.log_softmax(dim=1)

cross_entropy = -(q * log_p).sum()
entropy = -(q * q.log()).sum()
print(f"cross-entropy:   {cross_entropy:.4f}")
print(f"entropy:         {entropy:.4f}")
print(f"KL divergence:   {cross_entropy - entropy:.4f}")

print(f"F.cross_entropy: {F.cross_entropy(logits, q):.4f}")
kl = F.kl_div(log_p, q, reduction="batchmean")  # takes log-probabilities
print(f"F.kl_div:        {kl:.4f}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the cross-entropy for every prediction
p = np.linspace(0.05, 0.999, 400)
average_loss = -0.8 * np.log(p) - 0.2 * np.log(1 - p)
fig, ax = plt.subplots()
ax.plot(p, average_loss, lw=2.2, label="cross-entropy")
ax.fill_between(p, entropy.item(), average_loss, alpha=0.15, lw=0)
ax.axhline(entropy, color=plots.INK, ls="--", lw=1.2, label="entropy")
ax.plot(0.8, entropy, "o", color=plots.INK)
ax.text(0.8, 0.42, "$p = 0.8$", ha="center", va="top")
ax.text(0.09, 0.7, "KL divergence")
ax.set(xlabel="predicted probability $p$ of class 1", xlim=(0.05, 1))
ax.set(ylabel="average loss (nats)", ylim=(0, 2.4))
ax.legend()
plots.show(
    "Cross-entropy against the predicted probability. It is lowest at the "
    "true probability of 0.8, where it equals the entropy."
)

# %% [markdown]
# The height of the shaded region is the KL divergence. The figure shows three useful facts.
#
# - The cross-entropy is lowest at the true probability of 0.8, and not at 1. So this loss trains a model to predict
#   correct probabilities, and not only the correct class.
# - The entropy does not depend on the model. So minimizing the cross-entropy is the same as minimizing the KL
#   divergence.
# - When labels are uncertain, even a perfect model has a loss above zero on new data.
#
# Targets such as $(0.2, 0.8)$ are called **soft labels**, and `F.cross_entropy` accepted them directly. The KL
# divergence is not a distance in the usual sense, because swapping $\mathbf{q}$ and $\mathbf{p}$ changes its value.
#
# ## Going deeper: Squared error against cross-entropy in training
#
# We saw that the squared error gives almost no gradient for a confident mistake. But its gradient is smaller
# everywhere, so perhaps it only needs a larger learning rate. For a fair comparison, we try both losses with several
# learning rates on the digits. We also try two initializations. Small initial weights give every class a similar
# probability. Large initial weights give predictions that are confident and mostly wrong.
#
# **Predict.** For which initialization can a larger learning rate make the squared error as good as cross-entropy?


# %%
def squared_on_softmax(logits, labels):
    residuals = logits.softmax(dim=1) - F.one_hot(labels, num_classes=10)
    return squared(residuals).sum(dim=1).mean()


def final_accuracies(loss_fn, lr, weight_scale, seeds):
    runs = [train_on_digits(loss_fn, s, lr, weight_scale, 100) for s in seeds]
    return np.array([accuracy for _, accuracy in runs])


class_losses = {
    "cross-entropy": F.cross_entropy,
    "squared error": squared_on_softmax,
}
weight_scales = {"small": 0.1, "large": 5.0}
learning_rates = [1, 10, 100, 1000, 10_000]

results = {}  # each value has the shape (5 learning rates, 10 seeds)
for size, scale in weight_scales.items():
    for name, loss_fn in class_losses.items():
        rows = []
        for lr in learning_rates:
            rows.append(final_accuracies(loss_fn, lr, scale, range(10)))
        results[size, name] = np.array(rows)

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the accuracy against the learning rate
fig, panels = plt.subplots(1, 2, figsize=(7.4, 3.4), sharey=True)
for ax, size in zip(panels, weight_scales):
    for name, style, marker in zip(class_losses, ["-", "--"], "o^"):
        look = {"label": name, "linestyle": style, "marker": marker}
        plots.band(100 * results[size, name].T, x=learning_rates, ax=ax, **look)
    ax.set(title=f"{size.title()} initial weights", xlabel="learning rate")
    ax.set(xscale="log", ylim=(0, 104))
    ax.grid(axis="y")
panels[0].set(ylabel="accuracy after 100 updates (%)")
fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=2)
plots.show(
    "Accuracy against learning rate. With large initial weights, squared "
    "error is below cross-entropy at every learning rate."
)

# %% [markdown]
# Each line is the median of ten seeds, and its band runs from the lowest seed to the highest. With a small learning
# rate, the squared error is slower. Raising the learning rate helps it up to a point, and then makes it worse again.
# Cross-entropy works over a wide range of learning rates.
#
# Next we give each loss its best learning rate, and compare the two on ten new seeds, so that a lucky run cannot
# influence both the choice and the result. The course's `difference` subtracts two lists of scores seed by seed, and
# returns the mean difference with its 95% confidence interval (CI). The unit is percentage points: from 80% to 90% is a
# gain of 10 percentage points.

# %%
gains = {}
for size, scale in weight_scales.items():
    scores = {}
    for name, loss_fn in class_losses.items():
        best_lr = learning_rates[results[size, name].mean(axis=1).argmax()]
        scores[name] = 100 * final_accuracies(
            loss_fn, best_lr, scale, range(10, 20)
        )
    gains[size] = difference(scores["cross-entropy"], scores["squared error"])

print("Gain from cross-entropy, in percentage points")
for size, (mean, low, high) in gains.items():
    print(f"{size} weights ≈ {mean:.1f} (95% CI ≈ {low:.1f} to ≈ {high:.1f})")

# %% [markdown]
# With small initial weights, there is no difference: at their best learning rates, both losses fit the training set.
# With large initial weights, cross-entropy is clearly better, and no learning rate that we tried removes the
# difference. The likely reason is that a learning rate that is large enough to correct the confident mistakes is too
# large for the other examples.
#
# The cause is the softmax between the logits and the squared error. If you apply the squared error directly to the
# outputs of the last linear layer, nothing saturates, and it can train good classifiers (see Hui and Belkin below).
# But those outputs are not probabilities.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("gain with small weights, and its interval", gains["small"], -1, 1)
    claim("gain with large weights", gains["large"].mean, 5, 30)
    claim("the low end of its interval", gains["large"].low, low=0)
    medians = {key: np.median(table, axis=1) for key, table in results.items()}
    claim(
        "with large weights, cross-entropy is better at every learning rate",
        medians["large", "cross-entropy"] > medians["large", "squared error"],
    )
    for initial in weight_scales:
        slow = medians[initial, "squared error"]
        fast = medians[initial, "cross-entropy"]
        claim(f"{initial}: squared error is slower at first", slow[0] < fast[0])
        claim(f"{initial}: it has a peak", slow.max() > slow[[0, -1]] + 0.02)
        claim(f"{initial}: cross-entropy from 10 upwards", fast[1:], low=0.96)
    claim("squared error's best", medians["small", "squared error"].max(), 0.99)

# %% [markdown]
# ## Going deeper: Other losses that you will meet
#
# - The **hinge loss** adds up $\max(0,\, 1 + z_j - z_c)$ over the wrong classes $j$. It is zero as soon as the true
#   class's logit is larger than every other by at least 1. Support vector machines use it, and it gives no
#   probabilities. PyTorch's `nn.MultiMarginLoss` is this sum divided by $C$.
# - The **focal loss** is $-(1 - p_c)^\gamma \ln p_c$, often with $\gamma = 2$. The extra factor reduces the loss of
#   examples that are already classified well. It was designed for tasks in which easy examples of one class are far
#   more common than all other examples.
# - The **smooth L1 loss**, `nn.SmoothL1Loss`, is the Huber loss divided by its threshold.
# - In **heteroscedastic regression**, the amount of noise depends on the input. The network then predicts the standard
#   deviation $s$ as well as $\hat{y}$, and we keep both terms of the normal distribution's loss:
#   $r^2 / (2s^2) + \ln s$. PyTorch's `nn.GaussianNLLLoss` computes this from the variance $s^2$.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    hinge = (1 + P - P[range(3), labels, None]).relu().sum(dim=1) - 1
    pairs = {
        "hinge": (nn.MultiMarginLoss()(P, labels), hinge.mean() / 4),
        "smooth L1": (
            nn.SmoothL1Loss(beta=3)(P, Y),
            huber(P - Y, 3).mean() / 3,
        ),
        "Gaussian": (
            nn.GaussianNLLLoss()(P, Y, P**2),
            ((P - Y) ** 2 / (2 * P**2) + P.log()).mean(),
        ),
    }
    for kind, pair in pairs.items():
        claim(f"the {kind} formula agrees with PyTorch", torch.isclose(*pair))

# %% [markdown]
# ## Summary
#
# - The usual losses are negative log-likelihoods. Normal noise gives the mean squared error, whose best prediction is
#   the mean. Laplace noise gives the L1 loss, whose best prediction is the median. The Huber loss combines the two.
# - For multi-class classification, softmax turns logits into probabilities, and the loss is cross-entropy. For binary
#   and multi-label classification, each logit has its own sigmoid and binary cross-entropy.
# - The gradient of cross-entropy with respect to the logits is $\mathbf{p} - \mathbf{y}$. It stays large for a
#   confident mistake, where the gradient of a squared error on probabilities is almost zero.
# - End the model with a linear layer, and give the logits to the loss. This is numerically stable. A sigmoid or a
#   softmax before `CrossEntropyLoss` keeps the loss above $\ln\big(1 + (C - 1)/e\big)$.
# - Know what your reduction divides by, and check the shape and the dtype of your targets.
#
# We now have a model, a loss and its gradient. [Chapter 6](06_training_in_pytorch.ipynb) puts them together in the
# training loop that the rest of the book uses.
#
# ## Further reading
#
# - PyTorch's page on
#   [`CrossEntropyLoss`](https://docs.pytorch.org/docs/stable/generated/torch.nn.CrossEntropyLoss.html) gives the
#   formulas for the options that we left out: `weight`, `ignore_index` and `label_smoothing`.
# - Huber (1964), [Robust estimation of a location parameter](https://doi.org/10.1214/aoms/1177703732), introduced the
#   Huber loss.
# - Bridle (1990), [Probabilistic interpretation of feedforward classification network outputs, with relationships to
#   statistical pattern recognition](https://doi.org/10.1007/978-3-642-76153-9_28), proposed the softmax as the output
#   of a neural network.
# - Shannon (1948), [A mathematical theory of communication](https://doi.org/10.1002/j.1538-7305.1948.tb01338.x), and
#   Kullback and Leibler (1951), [On information and sufficiency](https://doi.org/10.1214/aoms/1177729694), are the
#   sources of entropy and of the KL divergence.
# - Blanchard, Higham and Higham (2021), [Accurately computing the log-sum-exp and softmax
#   functions](https://doi.org/10.1093/imanum/draa038), analyse the rounding errors of the log-sum-exp trick.
# - Hui and Belkin (2021), [Evaluation of neural architectures trained with square loss vs cross-entropy in
#   classification tasks](https://arxiv.org/abs/2006.07322), found the squared loss as good or better on most of their
#   language and speech tasks, and slightly worse on images.
# - Lin and others (2017), [Focal loss for dense object detection](https://arxiv.org/abs/1708.02002), introduced the
#   focal loss.
#
# ## Exercises
#
# Except in exercise 5.4, these functions take and return tensors. Write them without PyTorch's own losses.
#
# ### Exercise 5.1: The textbook's squared error (warm-up)
#
# Write `half_squared_error(prediction, target)` with the $1/2n$ convention. `prediction` has the shape `(n, m)`.
# `target` has the same shape, but when $m = 1$ it may also have the shape `(n,)`. For which $m$ is your result equal to
# that of `nn.MSELoss`?


# %% tags=["exercise"]
def half_squared_error(prediction, target):
    return ...  # your code here


check("5.1", half_squared_error)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# First give the target the shape of the prediction, to prevent broadcasting. Then add all the squares and divide by
# $2n$. `MSELoss` divides the same sum by $nm$, so our result is $m/2$ times as large. The two are equal for $m = 2$.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def half_squared_error_solution(prediction, target):
    residuals = prediction - target.reshape(prediction.shape)
    return (residuals**2).sum() / (2 * len(prediction))


check("5.1", half_squared_error_solution)
print(f"for P and Y: {half_squared_error_solution(P, Y):.1f}")

# %% [markdown] slides=[{"text": ["We can make", "Write softmax(logits, temperature)", "What happens to the probabilities", "What happens to the accuracy?"]}] tags=["slide"]
# ### Exercise 5.2: Softmax with a temperature (warm-up)
#
# We can make a network more or less confident by dividing its logits by a positive number, the **temperature**, before
# the softmax. Write `softmax(logits, temperature)` for logits of shape `(n, C)`. Use `exp`, and not PyTorch's softmax.
# (`amax` is a reduction that returns the largest value along a dimension.) Your function must be numerically stable: it
# must work for logits between $-1{,}000$ and $1{,}000$, and for a temperature of 0.001. What happens to the
# probabilities at a very low and at a very high temperature? What happens to the accuracy?


# %% tags=["exercise"]
def softmax(logits, temperature):
    return ...  # your code here


check("5.2", softmax)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Subtract each row's own maximum, so that the largest exponent in every row is 0. Other choices fail. After
# subtracting the row's minimum or mean, a large logit can still overflow. After subtracting the maximum of the whole
# batch, a row of small logits underflows and gives $0/0$. With `keepdim=True`, the maxima and the sums have the shape
# `(n, 1)`, so that each row is matched with its own value.
#
# At a very low temperature, the largest logit gets all the probability. At a very high temperature, all classes get
# almost the same probability. The order of the classes never changes, so the accuracy does not change either.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def softmax_solution(logits, temperature):
    shifted = logits - logits.amax(dim=1, keepdim=True)
    powers = (shifted / temperature).exp()
    return powers / powers.sum(dim=1, keepdim=True)


check("5.2", softmax_solution)
for temperature in [0.1, 1, 100]:
    p = softmax_solution(torch.tensor([[1.0, 2.0, 0.0]]), temperature)
    print(f"temperature {temperature:3}: {p[0].numpy().round(2)}")

# %% [markdown]
# ### Exercise 5.3: The gradient of a batch (core)
#
# Write `cross_entropy_gradient(logits, classes)` without autograd. It returns the gradient of the *mean* cross-entropy
# with respect to the logits, which have the shape `(n, C)`. The labels `classes` have the shape `(n,)`. You may use
# `logits.softmax`. Why must each row of the result add up to zero?


# %% tags=["exercise"]
def cross_entropy_gradient(logits, classes):
    return ...  # your code here


check("5.3", cross_entropy_gradient)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Row $i$ of the logits affects only $\ell_i$, and the mean multiplies $\ell_i$ by $1/n$. So row $i$ of the gradient is
# $(\mathbf{p}_i - \mathbf{y}_i)/n$. Give `F.one_hot` the number of classes, because a batch may have no example of the
# last class.
#
# Both $\mathbf{p}$ and $\mathbf{y}$ add up to 1, so their difference adds up to 0. There is also a second explanation.
# The sum of a row says how the loss changes when all the row's logits increase by the same amount, and we know that
# such a change has no effect on the softmax.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def cross_entropy_gradient_solution(logits, classes):
    n, C = logits.shape
    return (logits.softmax(dim=1) - F.one_hot(classes, num_classes=C)) / n


check("5.3", cross_entropy_gradient_solution)

# %% [markdown]
# ### Exercise 5.4: The loss floor for other activation functions (core)
#
# Suppose that a network's outputs always lie between `low` and `high` when they reach `CrossEntropyLoss`. Write
# `loss_floor(C, low, high)`, which takes three Python numbers and returns the lowest possible loss. What is the floor
# for ten classes if the model ends with tanh? Is there a floor above zero if it ends with ReLU?


# %% tags=["exercise"]
def loss_floor(C, low, high):
    return ...  # your code here


check("5.4", loss_floor)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# The best output is `high` for the true class and `low` for the other $C - 1$ classes. Subtract `high` from all of
# them, as we did for the rows of $P$:
#
# $$
# \ell = \ln\big(1 + (C - 1)\,e^{\text{low} - \text{high}}\big).
# $$
#
# Tanh allows a difference of 2, so its floor is lower than the sigmoid's, but still far from zero. ReLU has no upper
# limit, so the loss can approach zero. A last ReLU is still a mistake. When the true class's logit is negative, the
# ReLU's derivative is zero, so that example gives no gradient that could raise the logit.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def loss_floor_solution(C, low, high):
    return math.log(1 + (C - 1) * math.exp(low - high))


check("5.4", loss_floor_solution)
print(f"ten classes after tanh: {loss_floor_solution(10, -1, 1):.3f}")

# %% [markdown]
# ### Exercise 5.5: Binary cross-entropy without overflow (core)
#
# Write `binary_cross_entropy(z, y)`, the mean loss for logits `z` and float labels `y`, both of shape `(n,)`. It must
# be correct for logits of $\pm 1{,}000$, so it cannot compute the probability first. Start from the cross-entropy of
# the two logits $(0, z)$. You may need `torch.maximum(a, b)`, which compares two tensors entry by entry.


# %% tags=["exercise"]
def binary_cross_entropy(z, y):
    return ...  # your code here


check("5.5", binary_cross_entropy)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# With the logits $(0, z)$, the logit of the true class is 0 when $y = 0$ and $z$ when $y = 1$. In both cases it is
# $yz$, so the cross-entropy is $\ln(e^0 + e^z) - yz$. Apply the log-sum-exp trick with $m = \max(0, z)$. After
# subtracting $m$, one exponent is 0 and the other is $-|z|$:
#
# $$
# \ell = \max(0, z) + \ln\big(1 + e^{-|z|}\big) - yz.
# $$
#
# The first two terms are the softplus function of exercise 4.2. `log1p(t)` computes $\ln(1 + t)$ accurately even when
# $t$ is tiny.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def binary_cross_entropy_solution(z, y):
    largest = torch.maximum(z, torch.zeros_like(z))
    return (largest + (-z.abs()).exp().log1p() - y * z).mean()


check("5.5", binary_cross_entropy_solution)

# %% [markdown]
# ### Exercise 5.6: A loss for counts (challenge)
#
# Some targets are counts, such as the number of customers in an hour. The Poisson distribution with mean $\mu > 0$
# gives the count $y$ the probability $\mu^y e^{-\mu} / y!$. To keep the mean positive, let the network's output be
# $z = \ln \mu$. Derive the loss, and drop any term that does not depend on $z$. Write `poisson_loss(z, y)`, which
# returns the mean loss for two float tensors of shape `(n,)`. Then find $\partial \ell / \partial z$, and the best
# constant prediction.


# %% tags=["exercise"]
def poisson_loss(z, y):
    return ...  # your code here


check("5.6", poisson_loss)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# The negative logarithm of the probability is $\mu - y \ln \mu + \ln y!$. Drop the last term, and put $\mu = e^z$:
#
# $$
# \begin{aligned}
# \ell &= e^z - yz, \\
# \frac{\partial \ell}{\partial z} &= e^z - y = \mu - y.
# \end{aligned}
# $$
#
# Again the gradient is the prediction minus the target, as it was for the squared loss and for cross-entropy. For a
# constant prediction, the gradients add up to zero when $\mu$ is the mean count. Because we dropped a term, this loss
# can be negative, which does no harm. In PyTorch it is `nn.PoissonNLLLoss`.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def poisson_loss_solution(z, y):
    return (z.exp() - y * z).mean()


check("5.6", poisson_loss_solution)
z, y = torch.tensor([0.0, 1.0, 2.0]), torch.tensor([0.0, 4.0, 7.0])
same = torch.allclose(poisson_loss_solution(z, y), nn.PoissonNLLLoss()(z, y))
print("same as PoissonNLLLoss:", same)
