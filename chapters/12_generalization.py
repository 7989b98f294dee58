# %% [markdown] slides=[{"text": ["Train a network", "Then give it", "The ability to", "How can we"], "title": "How well does a model do on new examples?"}] tags=["slide"]
# # Generalization
#
# Train a network on 500 handwritten digits, and within a second it classifies all of them correctly. Then give it new
# digits, and it gets more than 10% of them wrong. Only the second result matters to the people who use the model. The
# ability to do well on new examples is called generalization. The training loop does not optimize it, because the loop
# only lowers the loss on the training set. How can we improve generalization, and how do we know that we have improved
# it?
#
# The first half of this chapter explains overfitting and tests the standard methods against it. The second half is
# about measurement. That needs care, because many of the gains are no larger than the random variation of a test score.
#
# **You will be able to** explain the bias-variance trade-off and double descent; use weight decay, dropout, label
# smoothing, early stopping and ensembles; read a learning curve; cross-validate; search for hyperparameters; and say
# how far a score can be trusted.
#
# **Builds on** [chapter 7](07_mnist.ipynb) and [chapter 10](10_learning_rate_decay.ipynb). **Time:** about 85 minutes
# to read, about a minute to run. "Going deeper" adds about 10 minutes, and the exercises about 75.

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
import copy
import math
from functools import partial
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import torch
import torch.nn.functional as F
from IPython.display import Markdown
from matplotlib.ticker import MultipleLocator, PercentFormatter
from sklearn.model_selection import ParameterGrid
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import mlpcourse
from mlpcourse import Split, accuracy, check, fit, fit_many, mlp, plots, predict

plots.use_style()

# %% [markdown] slides=[{"text": ["We take 120", "The best decision", "Predict."]}] tags=["slide"]
# ## Overfitting and the generalization gap
#
# This chapter trains more than a thousand small networks, so we use helpers for the loop that you wrote in
# [chapter 6](06_training_in_pytorch.ipynb). `mlp` builds a network from a list of layer sizes, `fit` trains one
# network, and `fit_many` trains a list of them. `predict` returns a model's logits in evaluation mode.
#
# With two features we can draw what a network has learned. We take 120 points of chapter 6's rings, and give every
# eighth point the wrong label. Wrong labels are common in real data, and are called **label noise**. The best decision
# boundary is still a circle.
#
# **Predict.** What will the boundary look like when the network classifies all its training points correctly?


# %%
def scores(models, split):
    return np.array([accuracy(model, split) for model in models])


x, y = mlpcourse.rings(120)
y[::8] = 1 - y[::8]
new_points = mlpcourse.rings(2000, seed=1)  # these have the correct labels

stages = {}
for updates in (30, 1500):
    models = [mlp([2, 32, 32, 2], seed=seed) for seed in range(10)]
    fit_many(models, (x, y), epochs=updates, batch_size=120, lr=0.01, seed=0)
    stages[updates] = models
    print(f"after {updates} updates, mean accuracy of 10 seeds:")
    print(f"  training points ≈ {scores(models, (x, y)).mean():.1%}")
    print(f"  new points      ≈ {scores(models, new_points).mean():.1%}")

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The boundary bends around the wrong labels"}] tags=["hide-input", "slide"]
# @title Draw the decision boundary of the first seed
fig, panels = plt.subplots(1, 2, figsize=(7, 3.6), sharey=True)
for ax, (updates, models) in zip(panels, stages.items()):
    plots.boundary(models[0], x, y, ax=ax)
    ax.set_title(f"after {updates:,} updates")
panels[1].set_ylabel("")
plots.show(
    "Two decision boundaries on the same points. The early one is roughly a "
    "circle. The late one bends around the points with wrong labels."
)

# %% [markdown]
# After 30 updates the network has found the circle. After 1,500 it has bent the boundary around the wrongly labelled
# points. Its training accuracy has risen, and its accuracy on new points has fallen. This is overfitting: the model has
# learned the random details of one training set, together with the real pattern. The opposite is underfitting, where
# the model is too simple, or trained too briefly, to fit even the pattern.
#
# Any small training set has random details, even if all its labels are correct. For most of this chapter we use MNIST
# reduced to 7 × 7 pixels, and train on only 500 images. The folded cell makes `pool`, with 50,000 images, and takes
# `train` from it. `valid` and `test` have 10,000 images each. In a real project you would not have so many, but they
# let us measure small effects. `take(split, indices)` selects examples from a set.


# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Load MNIST, reduce it to 7 x 7 pixels and shuffle it
def shrink(split):
    pixels = F.avg_pool2d(split.x.reshape(-1, 1, 28, 28), 4).flatten(1)
    generator = torch.Generator().manual_seed(0)
    order = torch.randperm(len(pixels), generator=generator)
    return Split(4 * pixels[order] - 0.5, split.y[order])


def take(split, indices):
    return Split(split.x[indices], split.y[indices])


digits = mlpcourse.mnist()
pool, valid, test = map(shrink, [digits.train, digits.valid, digits.test])
train = take(pool, range(500))

# %% [markdown]
# We train a 49-64-10 network on these 500 images for 100 epochs, from five seeds. In this chapter's figures, a line is
# the median over seeds, and a band runs from the lowest seed to the highest.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "With overfitting, the validation loss turns upwards"}] tags=["hide-input", "slide"]
# @title Train a 49-64-10 network from five seeds, and plot its curves
long_models = [mlp([49, 64, 10], seed=seed) for seed in range(5)]
long_runs = fit_many(
    long_models, train, valid, epochs=100, batch_size=100, lr=0.01, seed=0
)

fig, panels = plt.subplots(1, 2, figsize=(7.6, 3.1))
for ax, metric in zip(panels, ["loss", "accuracy"]):
    on_train = [getattr(run, f"train_{metric}") for run in long_runs]
    on_valid = [getattr(run, f"valid_{metric}") for run in long_runs]
    plots.band(on_train, label="training", ax=ax)
    plots.band(on_valid, label="validation", ls="--", ax=ax)
    ax.set(xlabel="epoch", ylabel=metric)
panels[0].set_ylim(-0.02, 1)
panels[1].set_ylim(0.75, 1.005)
panels[1].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
panels[1].legend(loc="lower right")
plots.show(
    "The training loss falls to zero, while the validation loss first falls "
    "and then rises. The validation accuracy stops changing."
)

# %% [markdown]
# The network soon fits its training set perfectly, but it does much worse on the validation set. The error on new
# examples is called the **generalization error**, and the distance between the training and validation curves is the
# generalization gap.
#
# The validation loss turns upwards while the validation accuracy stays the same. Here is why. When almost every
# training image is classified correctly, the easiest way to lower the training loss further is to make the logits
# larger. That changes few predictions, but it raises the loss of every wrong prediction. The model becomes
# *overconfident*.
#
# The range of functions that a model can fit is called its **capacity**, or its complexity. To see how large the
# capacity of this small network is, we shuffle the labels, so that there is no pattern left to learn.

# %%
torch.manual_seed(0)
shuffled = Split(train.x, train.y[torch.randperm(500)])
model = mlp([49, 64, 10], seed=0)
cosine = mlpcourse.cosine()
fit(model, shuffled, epochs=800, batch_size=100, lr=0.02, schedule=cosine)
print(f"training accuracy   ≈ {accuracy(model, shuffled):.1%}")
print(f"validation accuracy ≈ {accuracy(model, valid):.1%}")

# %% [markdown]
# The network memorizes these meaningless labels. So a perfect training score tells you nothing about new
# examples. Many different values of the 3,850 parameters fit our 500 true labels, and the training loss cannot tell
# which of them generalize.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim(
        "early, training points", scores(stages[30], (x, y)).mean(), 0.83, 0.89
    )
    claim("early, new points", scores(stages[30], new_points).mean(), 0.95, 1)
    claim("late, training points", scores(stages[1500], (x, y)).mean(), 0.98, 1)
    claim(
        "late, new points", scores(stages[1500], new_points).mean(), 0.85, 0.925
    )
    claim("digits, training", scores(long_models, train).mean(), 0.999, 1)
    claim("digits, validation", scores(long_models, valid).mean(), 0.865, 0.888)
    rises = [r.valid_loss[-1] - min(r.valid_loss) for r in long_runs]
    claim("rise of the validation loss", np.mean(rises), 0.14, 0.28)
    changes = [
        r.valid_accuracy[-1] - r.valid_accuracy[r.best_epoch] for r in long_runs
    ]
    claim("change in validation accuracy", np.mean(changes), -0.008, 0.012)
    claim("shuffled labels, training", accuracy(model, shuffled), 0.95, 1)
    claim("shuffled labels, validation", accuracy(model, valid), 0.04, 0.17)

# %% [markdown] slides=[{"text": ["\\begin{aligned} \\mathbb{E}\\big[(y -", "The first term", "The second is", "The third is"], "title": "The error is noise, plus squared bias, plus variance"}, {"text": ["The true function", "The model has", "Predict."]}] tags=["slide"]
# ## The bias-variance trade-off
#
# Too little capacity gives underfitting, and too much can give overfitting. For regression with the squared error, we
# can say exactly how each of them adds to the error.
#
# Fix one input $x$. Its target is $y = \mu + e$, where $\mu$ is the value of the true function, and $e$ is noise with
# mean 0 and variance $s^2$. Now imagine that we draw many training sets, and train one model on each. The prediction
# $\hat{y}$ at $x$ differs from model to model. Call its mean $m$. We can split the error of a prediction into three
# parts:
#
# $$
# y - \hat{y} = e + (\mu - m) + (m - \hat{y}) .
# $$
#
# Square this, and take the mean $\mathbb{E}$ over training sets and noise. The middle part is a constant. The other two
# have mean 0 and are independent, because the noise of a new example is not in any training set. So the product of any
# two different parts has mean 0, and only the three squares remain:
#
# $$
# \begin{aligned}
# \mathbb{E}\big[(y - \hat{y})^2\big] = {} & s^2 + (\mu - m)^2 \\
# & + \mathbb{E}\big[(m - \hat{y})^2\big] .
# \end{aligned}
# $$
#
# - The first term is the **noise**, or irreducible error. No model can remove it.
# - The second is the square of the **bias**: how far the *average* prediction is from the truth. (This is not the bias
#   parameter of a layer.)
# - The third is the **variance**: how much the prediction changes from one training set to another.
#
# Let us measure all three. The true function is a sine wave, and each training set has the same 30 inputs with new
# noise. The model has one hidden layer of ReLU units. We set that layer by hand, with evenly spaced corners, so that
# the least-squares solver `lstsq` can find the best output weights exactly.
#
# **Predict.** As the hidden layer gets wider, what happens to the bias, and what happens to the variance?


# %%
def hidden_layer(x, width):
    """The activations, and a column of ones for the output's bias parameter."""
    corners = np.arange(width) / width
    activations = np.maximum(0, x[:, None] - corners)
    return np.column_stack([activations, np.ones(len(x))])


rng = np.random.default_rng(0)
x, x_new = np.linspace(0, 1, 30), np.linspace(0, 1, 200)
truth = np.sin(8 * x_new)
# Each of the 1,000 columns is one dataset. The noise has the variance 0.16.
y = np.sin(8 * x)[:, None] + rng.normal(0, 0.4, (30, 1000))
y_new = truth[:, None] + rng.normal(0, 0.4, (200, 1000))

y_hat, bias_squared, variance, test_mse = {}, {}, {}, {}
for width in range(1, 25):
    weights = np.linalg.lstsq(hidden_layer(x, width), y, rcond=None)[0]
    y_hat[width] = hidden_layer(x_new, width) @ weights
    bias_squared[width] = np.mean((truth - y_hat[width].mean(axis=1)) ** 2)
    variance[width] = y_hat[width].var(axis=1).mean()
    test_mse[width] = np.mean((y_new - y_hat[width]) ** 2)

print("width    bias²  variance  sum + noise  test MSE")
for width in (2, 6, 24):
    b, v, mse = bias_squared[width], variance[width], test_mse[width]
    total = b + v + 0.16
    print(f"{width:5}  ≈ {b:.3f}   ≈ {v:.3f}      ≈ {total:.3f}   ≈ {mse:.3f}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the models from 15 training sets, at three widths
titles = {2: "2 units: high bias", 6: "6 units", 24: "24 units: high variance"}
fig, panels = plt.subplots(1, 3, figsize=(7.6, 2.9), sharey=True)
for ax, (width, title) in zip(panels, titles.items()):
    fits = y_hat[width]
    thin = ax.plot(x_new, fits[:, :15], color=plots.SKY, lw=0.7, alpha=0.7)
    (mean,) = ax.plot(x_new, fits.mean(axis=1), color=plots.RED, lw=2.4)
    (true,) = ax.plot(x_new, truth, "--", color=plots.INK, lw=1.4)
    ax.set(title=title, xlabel="$x$", xticks=[0, 0.5, 1], ylim=(-2.1, 2.1))
panels[0].set_ylabel("prediction")
labels = ["one training set", "mean of 1,000 sets", "true function"]
fig.legend([thin[0], mean, true], labels, loc="outside upper center", ncols=3)
plots.show(
    "Fits of a sine wave. With 2 units the fits agree but miss the wave. With "
    "6 they follow it. With 24 their mean is correct, but each fit is jagged."
)

# %% [markdown]
# The last two columns of the table agree, as the formula says. In the figure, the models with 2 units are similar to
# each other, but all are wrong in the same way. They have high bias, and they underfit. With 24 units the mean is
# almost perfect, but each single model follows the noise of its own training set. These models have high variance, and
# they overfit.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "More capacity lowers the bias and raises the variance"}] tags=["hide-input", "slide"]
# @title Plot the bias, the variance and the test error against the width
fig, ax = plt.subplots(figsize=(6.4, 3.5))
parts = {"test MSE": test_mse, "bias²": bias_squared, "variance": variance}
for (name, values), style in zip(parts.items(), ["o-", "^--", "s-."]):
    ax.plot(values.keys(), values.values(), style, label=name, markersize=4)
ax.axhline(0.16, color=plots.GREY, ls=":", label="noise")
ax.set(xlabel="hidden units", ylabel="squared error", ylim=(-0.01, None))
ax.set_xticks([1, 6, 12, 18, 24])
ax.legend(ncols=2)
plots.show(
    "As the width grows, the squared bias falls and the variance rises. The "
    "test error first falls and then rises."
)

# %% [markdown]
# More capacity lowers the bias and raises the variance, so the test error is U-shaped. This is the **bias-variance
# trade-off**. It suggests two ways to improve a model that overfits. We can get more data, which lowers the variance.
# Or we can restrict the model, and accept a little more bias in return for less variance.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    sums = [
        bias_squared[w] + variance[w] + 0.16 - test_mse[w] for w in test_mse
    ]
    claim("sum of the parts minus test MSE", sums, -0.005, 0.005)
    claim("bias over variance, 2 units", bias_squared[2] / variance[2], low=10)
    claim("squared bias, 24 units", bias_squared[24], 0, 0.001)
    claim("the variance rises", np.diff(list(variance.values())) > 0)
    claim("best width", min(test_mse, key=test_mse.get), 4, 8)
    claim("24 units minus 6", test_mse[24] - test_mse[6], low=0.05)

# %% [markdown] slides=[{"text": ["So we can", "\\mathcal{L} + \\frac{\\lambda}{2}", "\\begin{aligned} \\boldsymbol{\\theta} &\\leftarrow", "Every parameter shrinks"], "title": "Weight decay shrinks every parameter in every update"}] tags=["slide"]
# ## Regularization
#
# **Regularization** is any change to training that aims to lower the generalization error, even if the training error
# rises. We now look at four common methods, put them into one training loop, and then compare them.
#
# ### Weight decay
#
# The overfitted boundary on the rings needs a function that changes quickly, and such a function needs large weights.
# So we can prefer small weights, by adding a penalty on the parameters $\theta_m$ to the loss:
#
# $$
# \mathcal{L} + \frac{\lambda}{2} \sum_m \theta_m^2 .
# $$
#
# This is **L2 regularization**, and $\lambda$ is its strength. In linear regression it is called ridge regression. If
# $\mathbf{g}$ is the gradient of $\mathcal{L}$, the new gradient is $\mathbf{g} + \lambda \boldsymbol{\theta}$, and an
# update of SGD with the learning rate $\eta$ becomes
#
# $$
# \begin{aligned}
# \boldsymbol{\theta} &\leftarrow \boldsymbol{\theta} - \eta \, (\mathbf{g} + \lambda \boldsymbol{\theta}) \\
# &= (1 - \eta\lambda) \, \boldsymbol{\theta} - \eta \, \mathbf{g} .
# \end{aligned}
# $$
#
# Every parameter shrinks by the fraction $\eta\lambda$ in every update, which is called **weight decay**. A weight
# stays large only if the data needs it. In PyTorch, $\lambda$ is the optimizer's argument `weight_decay`. With Adam,
# use **AdamW** (`torch.optim.AdamW`), which shrinks the parameters in just this way. Plain `Adam` does something
# different with that argument, as [a later section](#Going-deeper:-L2-regularization-in-Adam-and-AdamW) shows.
#
# **L1 regularization** uses the penalty $\lambda \sum_m |\theta_m|$ instead. It pushes many weights to zero, and is
# called the lasso in linear regression.
#
# ### Dropout
#
# A network can memorize an image with units that work only in one exact combination. **Dropout** prevents it from
# relying on such combinations. During training, each activation is set to zero with probability $p$, with a new random
# choice for every example. The remaining activations are divided by $1 - p$, which keeps the mean unchanged:
#
# $$
# p \cdot 0 + (1 - p) \cdot \frac{a}{1 - p} = a .
# $$
#
# In evaluation mode the layer does nothing, so the next layer receives the mean of what it received in training. This
# version, which scales during training, is sometimes called inverted dropout.


# %% slides=[{"lines": ["def dropout(a, p,", "return a *"], "text": ["During training, each", "In evaluation mode"], "title": "Dropout sets random activations to zero"}] tags=["slide"]
def dropout(a, p, training):
    if not training:
        return a
    keep = torch.rand_like(a) >= p
    return a * keep / (1 - p)


torch.manual_seed(0)
ones, layer = torch.ones(100_000), nn.Dropout(0.2)
ours, theirs = dropout(ones, 0.2, training=True), layer(ones)
for name, a in [("ours", ours), ("nn.Dropout", theirs)]:
    print(f"{name:10} values {a.unique().tolist()}, mean ≈ {a.mean():.3f}")
print("unchanged in evaluation mode:", torch.equal(layer.eval()(ones), ones))

# %% [markdown]
# Dropout is on when the training loss is measured, and off for the validation loss. So do not be surprised if the
# training loss is the higher of the two.
#
# Dropout can be applied to the hidden units or to the inputs. On the inputs, it gives the network a slightly different
# copy of each image every time. That makes it a simple form of **data augmentation**, which means training on randomly
# changed examples whose labels stay correct. [Chapter 14](14_faster_and_better.ipynb#Data-augmentation) uses stronger
# forms, such as shifting and rotating the images.
#
# ### Label smoothing
#
# The gradient of cross-entropy with respect to the logits is
# [$\mathbf{p} - \mathbf{y}$](05_loss_functions.ipynb#The-gradient-of-cross-entropy), the predicted
# probabilities minus the one-hot target. It is never exactly zero, so training keeps making the logits larger. **Label
# smoothing** takes a share $\alpha$ of the target, and spreads it evenly over all $C$ classes:
#
# $$
# \tilde{\mathbf{y}} = (1 - \alpha) \, \mathbf{y} + \frac{\alpha}{C} .
# $$
#
# The gradient is now $\mathbf{p} - \tilde{\mathbf{y}}$. With the usual $\alpha = 0.1$ and ten classes, it is zero when
# the correct class has the probability 0.91 and each other class has 0.01. For that, the correct logit only needs to be
# $\ln 91 = 4.5$ above the others. In PyTorch, $\alpha$ is the argument `label_smoothing` of `nn.CrossEntropyLoss`.
#
# ### Early stopping
#
# In our runs of 100 epochs, the validation loss was lowest early in training. **Early stopping** keeps a copy of the
# weights from the best epoch so far. It ends training when a fixed number of epochs, the **patience**, has passed
# without a new best. PyTorch has no class for it, so it is written into the loop. The loop below uses all four methods,
# and a comment marks each one.

# %% slides=[{"lines": ["model = nn.Sequential(", "model.parameters(), lr=0.01, weight_decay=0.1"], "title": "Dropout, label smoothing and weight decay in PyTorch"}] tags=["slide"]
torch.manual_seed(0)
model = nn.Sequential(
    nn.Dropout(0.1),  # dropout on the inputs
    nn.Linear(49, 64),
    nn.ReLU(),
    nn.Dropout(0.1),  # dropout on the hidden units
    nn.Linear(64, 10),
)
loss_fn = nn.CrossEntropyLoss(label_smoothing=0.1)  # label smoothing
optimizer = torch.optim.AdamW(  # weight decay
    model.parameters(), lr=0.01, weight_decay=0.1
)
train_loader = DataLoader(TensorDataset(*train), batch_size=100, shuffle=True)

patience, best_loss, best_epoch = 10, math.inf, 0
for epoch in range(1, 301):
    model.train()
    for x, y in train_loader:
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        optimizer.step()

    model.eval()
    with torch.no_grad():
        valid_loss = F.cross_entropy(model(valid.x), valid.y).item()
    if valid_loss < best_loss:  # early stopping
        best_loss, best_epoch = valid_loss, epoch
        best_weights = copy.deepcopy(model.state_dict())
    elif epoch - best_epoch >= patience:
        break

model.load_state_dict(best_weights)
print(f"stopped after epoch ≈ {epoch}, best epoch ≈ {best_epoch}")
print(f"validation loss ≈ {best_loss:.3f}")
print(f"validation accuracy ≈ {accuracy(model, valid):.1%}")

# %% [markdown]
# The `deepcopy` is necessary. A state dict refers to the model's own tensors, so without the copy the "best" weights
# would keep changing. `fit` stops early in the same way when it is given `patience=`.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("mean after dropout", [ours.mean(), theirs.mean()], 0.99, 1.01)
    lead = torch.tensor([[math.log(91)] + [0.0] * 9], requires_grad=True)
    loss_fn(lead, torch.tensor([0])).backward()
    claim("gradient at a lead of ln 91", lead.grad.abs(), 0, 1e-5)
    claim(
        "best epoch of the long runs", [r.best_epoch for r in long_runs], 8, 30
    )
    claim("the loop stopped early", epoch == best_epoch + patience)
    restored = F.cross_entropy(predict(model, valid.x), valid.y)
    claim("restored loss minus best loss", restored - best_loss, -1e-5, 1e-5)
    claim(
        "gain with four methods",
        accuracy(model, valid) - scores(long_models, valid).max(),
        0,
        0.035,
    )

# %% [markdown]
# ### Comparing the regularization methods
#
# That run has a higher validation accuracy than our runs without regularization, but it does not tell us which of the
# four methods helped. So we now try them one at a time, with the [procedure of chapter
# 10](10_learning_rate_decay.ipynb#Optimizers-compared). `train_models` repeats the loop above, with cosine decay of the
# learning rate and with all regularization off by default. To save time, its early stopping uses only 1,000 of the
# validation images.


# %%
def train_models(
    lrs,
    seed=0,
    data=train,
    width=64,
    epochs=80,
    batch_size=100,
    weight_decay=0,
    dropout=0,
    input_dropout=0,
    smoothing=0,
    patience=None,
):
    """Train one model for each learning rate, from seeds seed, seed + 1, ..."""
    build = partial(mlp, dropout=dropout, input_dropout=input_dropout)
    models = [build([49, width, 10], seed=seed + i) for i in range(len(lrs))]
    fit_many(
        models,
        data,
        take(valid, range(1000)) if patience else None,
        epochs=epochs,
        batch_size=batch_size,
        loss=nn.CrossEntropyLoss(label_smoothing=smoothing),
        optimizer=partial(torch.optim.AdamW, weight_decay=weight_decay),
        lr=lrs,
        schedule=cosine,
        patience=patience,
        seed=seed,
    )
    return models


# %% [markdown]
# `study` tries every combination of the hyperparameters that we list, at four learning rates and on two seeds. It takes
# the combination with the best validation accuracy, and trains it again from 10 new seeds. `ParameterGrid`, from
# scikit-learn, lists the combinations.


# %%
def study(lrs=(0.003, 0.01, 0.03, 0.1), data=train, **grid):
    """Choose hyperparameters on the validation set, and train 10 new seeds."""
    best_score = -1
    for options in ParameterGrid(grid):  # every combination of the values
        models = train_models(np.repeat(lrs, 2), data=data, **options)
        means = scores(models, valid).reshape(-1, 2).mean(axis=1)
        if means.max() > best_score:
            best_score, lr, chosen = means.max(), lrs[means.argmax()], options
    models = train_models([lr] * 10, seed=100, data=data, **chosen)
    accuracies = scores(models, test)
    return {"lr": lr, "options": chosen, "models": models, "test": accuracies}


def gain(a, b, paired=True):
    """The mean of a minus that of b, in percentage points."""
    return mlpcourse.difference(100 * a, 100 * b, paired=paired)


def report(name, estimate):
    mean, low, high = estimate
    print(f"{name} ≈ {mean:+.2f} (95% CI ≈ {low:+.2f} to ≈ {high:+.2f})")


# %% [markdown] slides=[{"text": ["Predict."]}] tags=["slide"]
# All methods use the same 10 seeds, and so the same initial weights. The comparisons are therefore paired: we subtract
# the accuracies seed by seed, and print the mean in percentage points with its 95% confidence interval (CI). Each run
# has 400 updates, unless it stops early. For weight decay, dropout and label smoothing we try three strengths, so these
# methods get three times as much tuning as the baseline.
#
# **Predict.** Without regularization, the gap between training and test accuracy is more than 10 percentage points. How
# much of it will the best method remove?

# %%
low_lrs, high_lrs = (0.001, 0.003, 0.01, 0.03), (0.01, 0.03, 0.1, 0.3)
results = {
    "none": study(),
    "weight decay": study(high_lrs, weight_decay=[0.1, 0.3, 1]),
    "hidden dropout": study(dropout=[0.1, 0.3, 0.5]),
    "input dropout": study(input_dropout=[0.05, 0.1, 0.2]),
    "label smoothing": study(low_lrs, smoothing=[0.1, 0.4, 0.7]),
    "early stopping": study(low_lrs, patience=[10]),
}
gains = {}
for name in list(results)[1:]:
    gains[name] = gain(results[name]["test"], results["none"]["test"])
    report(f"gain from {name:15}", gains[name])


# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The best method removes only a small part of the gap"}] tags=["hide-input", "slide"]
# @title Plot and list the results of every method
def draw_spread(accuracies):
    ax = plots.spread(accuracies, xlabel="test accuracy")
    ax.xaxis.set_major_locator(MultipleLocator(0.01))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def mean_test_loss(models):
    return np.mean(
        [F.cross_entropy(predict(m, test.x), test.y) for m in models]
    )


draw_spread({name: r["test"] for name, r in results.items()})
plots.show(
    "Test accuracy of ten seeds for each regularization method. Three methods "
    "gain about one percentage point, and early stopping gains nothing."
)

lines = ["| Method | Strength | Learning rate | Test accuracy | Test loss |"]
lines.append("| --- | --- | --- | --- | --- |")
test_losses = {}
for name, r in results.items():
    test_losses[name] = mean_test_loss(r["models"])
    strengths = [v for key, v in r["options"].items() if key != "patience"]
    strength = f"≈ {strengths[0]:g}" if strengths else ""
    lines.append(
        f"| {name} | {strength} | ≈ {r['lr']:g} | ≈ {r['test'].mean():.1%} "
        f"| ≈ {test_losses[name]:.2f} |"
    )
Markdown("\n".join(lines))

# %% [markdown]
# A dot is one seed, and a diamond is the mean with its confidence interval. The best method gains only about one
# percentage point. For weight decay, input dropout and label smoothing, the printed interval of the gain is above zero.
# Dropout gains less on the hidden units than on the inputs. Early stopping lowers the mean accuracy. It had little to
# gain, because in our runs of 100 epochs, longer training raised the validation loss but did not lower the accuracy.
# Early stopping also ends the run before the learning rate has fully decayed.
#
# Do not rely on the exact order of the
# methods. The intervals cover the choice of seeds, but another search could have chosen other hyperparameters. We also
# tried the methods one at a time, and their gains need not add up when they are combined.
#
# The test loss gives a different order. Early stopping does lower the loss, as do weight decay and input dropout,
# because they limit overconfidence. Label smoothing has a higher loss than weight decay, because it makes the network
# less confident than it should be. So decide which measure matters to you before you tune.
#
# Most of the gap remains with every method. Regularization cannot supply the styles of handwriting that are missing
# from 500 images.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("no regularization", results["none"]["test"].mean(), 0.865, 0.885)
    claim(
        "its training accuracy",
        scores(results["none"]["models"], train),
        low=0.99,
    )
    best_three = [
        gains[n] for n in ("weight decay", "input dropout", "label smoothing")
    ]
    claim("three methods, low ends", [g.low for g in best_three], low=0)
    claim("best gain", max(g.mean for g in best_three), 0.6, 1.9)
    claim(
        "hidden dropout",
        gains["hidden dropout"].mean,
        0.01,
        gains["input dropout"].mean,
    )
    claim("early stopping, mean", gains["early stopping"].mean, -1.5, 0)
    claim("early stopping, high end", gains["early stopping"].high, high=0.5)
    limited = [
        "weight decay",
        "input dropout",
        "early stopping",
    ]
    claim(
        "test loss saved",
        [test_losses["none"] - test_losses[n] for n in limited],
        low=0.01,
    )
    claim(
        "loss of smoothing minus weight decay",
        test_losses["label smoothing"] - test_losses["weight decay"],
        low=0.01,
    )

# %% [markdown]
# ## Ensembles
#
# Networks from different seeds fit the same data in different ways, and make partly different mistakes. An **ensemble**
# averages the predicted probabilities of several models, which removes some of this variance. Suppose that model $m$ of
# $M$ gives the correct class the probability $p_m$. Because the logarithm curves downwards,
#
# $$
# -\ln\Big(\frac1M \sum_m p_m\Big) \le \frac1M \sum_m (-\ln p_m) .
# $$
#
# So the loss of an ensemble is never higher than the mean loss of its members. For example, if two members give 0.9 and
# 0.1, the left side is 0.69 and the right side is 1.20. There is no such guarantee for the accuracy, so we measure it,
# on 10 ensembles of five networks without regularization.
#
# Five networks cost five times as much as one, so we also train single networks that are five times as wide. We pair
# each ensemble with the mean of its own members. The wide networks share no initial weights or mini-batches with an
# ensemble, so that comparison cannot be paired.

# %%
members = train_models([results["none"]["lr"]] * 50, seed=200)
p = torch.stack([predict(model, test.x).softmax(dim=1) for model in members])
p_ensemble = p.reshape(10, 5, 10_000, 10).mean(dim=1)  # ensemble, image, class

ensembles = (p_ensemble.argmax(dim=2) == test.y).numpy().mean(axis=1)
singles = scores(members, test).reshape(10, 5)
wide = study(low_lrs, width=[320])["test"]
report("ensemble minus its members ", gain(ensembles, singles.mean(axis=1)))
report("wide network minus ensemble", gain(wide, ensembles, paired=False))

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the single networks, the ensembles and the wide networks
draw_spread(
    {
        "one network": singles.ravel(),
        "ensemble of five": ensembles,
        "five times as wide": wide,
    }
)
plots.show(
    "Test accuracy of single networks, ensembles and wide networks. The "
    "ensembles and the wide networks are both better than single networks."
)

# %% [markdown]
# The ensembles are better than their members. But one wide network does about as well or better, for the same cost. All
# members saw the same 500 images, and averaging cannot remove a mistake that they share. (In **bagging**, each member
# gets its own random sample of the training set, so that the members differ more.) An ensemble is most useful when you
# have already trained several seeds and can afford to run them all.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    ensemble_loss = np.mean([F.nll_loss(q.log(), test.y) for q in p_ensemble])
    claim(
        "loss saved by the ensemble",
        mean_test_loss(members) - ensemble_loss,
        0.02,
        0.25,
    )
    claim(
        "ensemble minus members, interval",
        gain(ensembles, singles.mean(axis=1))[1:],
        0.1,
        1.3,
    )
    claim(
        "wide minus ensemble, low end",
        gain(wide, ensembles, paired=False).low,
        low=-0.35,
    )
    claim(
        "wide minus one network, low end",
        gain(wide, singles.ravel(), paired=False).low,
        low=0.2,
    )

# %% [markdown] slides=[{"text": ["How much would", "A learning curve", "It plots the", "Predict."]}] tags=["slide"]
# ## Learning curves
#
# How much would more data help? A **learning curve** answers this. It plots the final score against the number of
# training examples. (Some authors also use this name for curves over the epochs.) We draw one for a narrow network and
# one for our usual network. Every run makes 512 updates, so a larger training set gets fewer epochs. We again pair the
# runs by seed.
#
# **Predict.** The narrow network has 8 hidden units, so it has less capacity to memorize. Will it be the better of the
# two on the smallest training set?

# %%
counts, curves = [200, 800, 3200, 12_800], {}
for width, n in product([8, 64], counts):
    data = take(pool, range(n))
    models = study(data=data, width=[width], epochs=[51_200 // n])["models"]
    curves[width, n, "training"] = scores(models, data)
    curves[width, n, "validation"] = scores(models, valid)

few, many = curves[64, 200, "validation"], curves[64, 12_800, "validation"]
report("12,800 images minus 200    ", gain(many, few))
report("64 units minus 8, 200 images", gain(few, curves[8, 200, "validation"]))

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The wider network is better, and more data helps most"}] tags=["hide-input", "slide"]
# @title Plot the learning curves
fig, panels = plt.subplots(1, 2, figsize=(7.6, 3.1), sharey=True)
for ax, width in zip(panels, [8, 64]):
    for part, line, marker in [
        ("training", "-", "o"),
        ("validation", "--", "^"),
    ]:
        runs = np.transpose([curves[width, n, part] for n in counts])
        plots.band(runs, x=counts, label=part, ls=line, marker=marker, ax=ax)
    ax.set(
        xscale="log", xlabel="training images", title=f"{width} hidden units"
    )
    ax.set_xticks(counts, [f"{n:,}" for n in counts])
    ax.minorticks_off()
    ax.grid(axis="y")
panels[0].set_ylabel("accuracy")
panels[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
panels[1].legend(loc="lower right")
plots.show(
    "Learning curves. The narrow network's training and validation curves "
    "meet at a low accuracy, and the wider network's meet at a higher one."
)

# %% [markdown]
# More data lowers the training accuracy, because there is more to memorize, and raises the validation accuracy. The
# shape tells you what to do next. If the two curves have met at a low accuracy, as in the left panel, the model
# underfits. It needs more capacity or longer training, and more data alone will add little. If a wide gap remains, as
# with a few hundred images in the right panel, more data is the most reliable fix. Here it gains far more than any
# regularization method did.
#
# The wider network is better even with 200 images, where it has 19 parameters for each image. In the section on
# ensembles, a still wider network was better again. The bias-variance trade-off would lead us to expect the opposite.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("gain from more data, interval", gain(many, few)[1:], 10, 17)
    claim(
        "64 units minus 8, low end",
        gain(few, curves[8, 200, "validation"]).low,
        low=1,
    )
    medians = {key: np.median(values) for key, values in curves.items()}
    claim(
        "8 units, final gap",
        medians[8, 12_800, "training"] - medians[8, 12_800, "validation"],
        -0.025,
        0.025,
    )
    claim(
        "8 units, final accuracy", medians[8, 12_800, "validation"], 0.83, 0.9
    )
    claim(
        "8 units, last gain",
        medians[8, 12_800, "validation"] - medians[8, 3200, "validation"],
        high=0.02,
    )
    claim(
        "64 units, gap on 800",
        medians[64, 800, "training"] - medians[64, 800, "validation"],
        low=0.07,
    )
    claim(
        "64 units, final training accuracy",
        medians[64, 12_800, "training"],
        0.93,
        0.97,
    )

# %% [markdown] slides=[{"text": ["We take 1,000", "Then we train", "Predict."]}] tags=["slide"]
# ## Double descent
#
# Our sine-wave models all had fewer parameters than training examples. Neural networks are often **overparameterized**:
# they have more parameters than they need to fit the training set exactly. What happens to the U-shaped curve there?
#
# The effect is easiest to see with label noise. We take 1,000 images, and replace 30% of their labels with random
# digits. Then we train networks with 3 to 256 hidden units, from five seeds each. All use the same learning rate and
# 2,000 updates, which is enough for a wide network to fit the wrong labels too. For comparison, we repeat this with
# weight decay, and with the correct labels. The validation labels are always correct.
#
# **Predict.** The widest network can memorize every wrong label. Will it have the highest validation error?

# %%
torch.manual_seed(0)
clean = take(pool, range(1000))
noisy = Split(clean.x, clean.y.clone())
noisy.y[:300] = torch.randint(10, (300,))

widths = [3, 5, 8, 12, 20, 32, 48, 64, 128, 256]


def error_rates(data, **options):
    """Training and validation error rates, for 5 seeds and every width."""
    on_train, on_valid = np.zeros((2, 5, len(widths)))
    for i, width in enumerate(widths):
        models = train_models(
            [0.02] * 5, data=data, width=width, epochs=200, **options
        )
        on_train[:, i] = 1 - scores(models, data)
        on_valid[:, i] = 1 - scores(models, valid)
    return on_train, on_valid


train_error, valid_error = error_rates(noisy)
_, with_decay = error_rates(noisy, weight_decay=0.5)
_, with_clean_labels = error_rates(clean)

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "No: after a peak, the error falls for a second time"}] tags=["hide-input", "slide"]
# @title Plot the error rates against the width
fig, (left, right) = plt.subplots(1, 2, figsize=(7.6, 3.5), sharey=True)
band = partial(plots.band, x=widths, markersize=4)
unregularized = {"ls": "--", "marker": "^", "color": plots.ORANGE}
band(train_error, label="training", marker="o", ax=left)
band(valid_error, label="validation", ax=left, **unregularized)
band(valid_error, label="noisy labels", ax=right, **unregularized)
band(
    with_decay,
    label="noisy labels, weight decay",
    ls="-.",
    marker="s",
    color=plots.GREEN,
    ax=right,
)
band(
    with_clean_labels,
    label="correct labels",
    ls=":",
    marker="D",
    color=plots.PURPLE,
    ax=right,
)
left.annotate(
    "interpolation\nthreshold",
    (50, 0.055),
    (64, 0.13),
    arrowprops={"arrowstyle": "->", "color": plots.INK},
)
left.set(title="noisy labels, no regularization", ylabel="error rate")
right.set(title="validation error", ylim=(-0.01, 0.62))
left.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
for ax in (left, right):
    ax.set(xscale="log", xlabel="hidden units")
    ax.set_xticks([3, 12, 48, 256], [3, 12, 48, 256])
    ax.minorticks_off()
    ax.legend(loc="upper right")
plots.show(
    "With noisy labels, the validation error falls, rises to a peak where the "
    "training error nears zero, and falls again. With weight decay or correct "
    "labels there is no such peak."
)

# %% [markdown]
# In the left panel, the validation error first falls and then rises, which is the U of the bias-variance trade-off.
# (The narrow networks have a higher training error than validation error, because they do not fit the wrong labels.)
# The validation error has its peak where the training error comes close to zero. The capacity at which a model first
# fits its whole training set is called the **interpolation threshold**. Beyond it the validation error falls for a
# second time, and so the whole curve is called **double descent**.
#
# The usual explanation is as follows. Near the threshold, the network can only just fit every label, and it must use a
# very irregular function to do so. A much wider network can fit the labels in many ways, and gradient descent from
# small weights tends to find a fairly smooth one. This tendency is called **implicit regularization**. More generally,
# any preference of a method for some solutions over others is its **inductive bias**.
#
# The second descent does not make overfitting harmless. Our widest network is still worse than the best narrow one. The
# right panel shows a better choice: with weight decay, the peak is gone. The error still rises a little in the widest
# networks, but it stays below the lowest point of the curve without weight decay. With correct labels we find no peak
# at all, and a wider network is simply better. So when a network overfits, it is usually better to regularize it than
# to make it smaller.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    # Columns 3, 6 and 9 are the widths 12, 48 and 256.
    claim(
        "first descent",
        gain(valid_error[:, 0], valid_error[:, 3]).mean,
        low=5,
    )
    claim(
        "rise to the peak, low end",
        gain(valid_error[:, 6], valid_error[:, 3]).low,
        low=4,
    )
    claim(
        "second descent, low end",
        gain(valid_error[:, 6], valid_error[:, 9]).low,
        low=1,
    )
    claim(
        "widest minus best narrow, low end",
        gain(valid_error[:, 9], valid_error[:, 3]).low,
        low=1,
    )
    peak = 3 + valid_error[:, 3:].mean(axis=0).argmax()
    claim("width at the peak", widths[peak], 32, 64)
    claim(
        "training error at the peak", train_error[:, peak].mean(), 0.002, 0.12
    )
    claim("training error of the widest", train_error[:, 9].mean(), 0, 0.01)
    claim(
        "lead of weight decay",
        valid_error.mean(axis=0).min() - with_decay.mean(axis=0)[5:],
        low=0.02,
    )
    claim(
        "peak with weight decay",
        with_decay[:, 6].mean() - with_decay[:, 3].mean(),
        high=0.02,
    )
    claim(
        "late rise with weight decay",
        with_decay[:, 9].mean() - with_decay[:, 6].mean(),
        0,
        0.05,
    )
    claim(
        "steps with correct labels",
        np.diff(np.median(with_clean_labels, axis=0)),
        high=0.005,
    )

# %% [markdown] slides=[{"text": ["But a test", "Besides the seed,", "Predict."]}] tags=["slide"]
# ## Sources of variance in a test score
#
# We now turn from improving a model to measuring it. Our confidence intervals so far have answered one question: what
# would happen with other seeds? But a test score depends on three kinds of luck. Besides the seed, we could have had
# other training images, and we could have had other test images.
#
# For the test images there is a formula. If a model's true accuracy is $a$, its accuracy on $n$ new examples has the
# standard deviation $\sqrt{a(1 - a)/n}$. This is the standard error of
# [chapter 7](07_mnist.ipynb#How-precise-is-the-test-accuracy?). We now change each of the three in turn, using the
# weight decay and the learning rate that we chose above.
#
# **Predict.** Which changes the score most: a new seed, a new training set of 500, or a new test set of 1,000?


# %%
def retrain(method, data):
    """Train a new model on data, with the hyperparameters chosen for method."""
    result = results[method]
    return train_models([result["lr"]], data=data, **result["options"])[0]


train_sets = [take(pool, part) for part in torch.arange(500, 5500).split(500)]
test_sets = [take(test, part) for part in torch.arange(10_000).split(1000)]
retrained = [retrain("weight decay", data) for data in train_sets]
model = results["weight decay"]["models"][0]

varied = {
    "new seed": results["weight decay"]["test"],
    "new training set of 500": scores(retrained, test),
    "new test set of 1,000": np.array([accuracy(model, s) for s in test_sets]),
}
for name, values in varied.items():
    mean, std = values.mean(), values.std(ddof=1)
    print(f"{name:24} mean ≈ {mean:.1%}, standard deviation ≈ {std:.2%}")
a = varied["new seed"].mean()
print(f"standard error for n = 1,000 ≈ {math.sqrt(a * (1 - a) / 1000):.2%}")

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "A new test set changes the score most"}] tags=["hide-input", "slide"]
# @title Plot the ten scores of each kind
draw_spread(varied)
plots.show(
    "Ten scores for each source of variance. The seeds are close together, "
    "other training sets score lower, and the test sets vary most."
)

# %% [markdown]
# The test sets vary most. Ten scores give only a rough standard deviation, so we use the formula. A 95% confidence
# interval reaches about two standard errors to each side, which for 1,000 test images is about 2 percentage points.
# That is more than any regularization method gained.
#
# Now look at the middle row. Our own 500 images, on which we also tuned, are an unusually good training set. The other
# training sets score lower, by about as much as our best regularization method gained. The narrow interval over seeds
# gave no sign of this. More seeds make that interval narrower, but they tell you nothing about the other two sources.
#
# The *difference* between two methods can be more reliable than either score, if both use the same training set and the
# same test set (exercise 12.4). Still, our comparison used only one training set. So we repeat it on the ten others,
# and this time we pair by training set.

# %%
baselines = [retrain("none", data) for data in train_sets]
repeated = gain(scores(retrained, test), scores(baselines, test))
report("gain from weight decay on other training sets", repeated)

# %% [markdown]
# The interval is above zero, so the gain from weight decay is not special to our training set.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    by_seed, by_train, by_test = (v.std(ddof=1) for v in varied.values())
    claim("standard deviation, seeds", by_seed, 0.0005, 0.005)
    claim("standard deviation, training sets", by_train, 0.002, 0.011)
    claim("standard deviation, test sets", by_test, 0.005, 0.016)
    claim("test sets vary most", by_test > max(by_seed, by_train))
    claim("standard error", math.sqrt(a * (1 - a) / 1000), 0.0095, 0.0105)
    claim(
        "our training set minus the others",
        a - varied["new training set of 500"].mean(),
        0.005,
        0.018,
    )
    claim("weight decay on other sets, low end", repeated.low, low=0)

# %% [markdown]
# ## Cross-validation
#
# Now suppose that 500 labelled images are all you have. If you use 100 of them as a validation set, the standard error
# of their accuracy is about 3 percentage points, which is too large for most decisions.
#
# **$k$-fold cross-validation** makes better use of the data. Split it into $k$ parts, called **folds**. Train $k$
# models, each on all folds except one, and score each model on the fold that it did not see. Every example is then used
# for validation exactly once, and we take the mean of the $k$ scores.


# %% slides=[{"lines": ["def cross_validate(data, k=5):", "return np.array(fold_scores)"], "text": ["Split it into", "Train k models,"], "title": "Cross-validation uses every example for validation once"}] tags=["slide"]
def cross_validate(data, k=5):
    """The accuracy on each fold. The examples must be in random order."""
    fold = torch.arange(len(data.y)) % k
    fold_scores = []
    for i in range(k):
        model = retrain("weight decay", take(data, fold != i))
        fold_scores.append(accuracy(model, take(data, fold == i)))
    return np.array(fold_scores)


fold_scores = cross_validate(train_sets[0])
for i, score in enumerate(fold_scores):
    print(f"fold {i}: accuracy ≈ {score:.0%}")
print(f"mean ≈ {fold_scores.mean():.1%}")

# %% [markdown]
# The folds differ by several percentage points, and any one of them could have been your only validation set. Their
# mean is more reliable, but it costs five training runs. Cross-validation scores a training procedure, and not one
# model. When you have chosen the hyperparameters, train once more on all the data.
#
# Two rules prevent data leakage. Anything that is learned from data,
# [including a scaler](08_spambase.ipynb#Fitting-the-scaler-without-data-leakage), must be learned again for each fold.
# And examples that belong together, such as several from one patient, must stay in the same fold (exercise 12.3). In
# scikit-learn, `KFold` makes plain folds, `StratifiedKFold` keeps the proportions of the classes, `GroupKFold` keeps
# groups together, and `TimeSeriesSplit` validates only on examples that are later than the training examples.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("range of the folds", np.ptp(fold_scores), 0.025, 0.18)
    claim("mean of the folds", fold_scores.mean(), 0.8, 0.89)

# %% [markdown]
# ## Hyperparameter search
#
# Choosing hyperparameters by their validation score is called **hyperparameter tuning**, or model selection. Which
# hyperparameters matter most? A **grid search** tries every combination of a few values for each. Ours has eight
# learning rates, four batch sizes, four numbers of epochs and four widths, which makes 512 networks.

# %%
lrs = np.logspace(-4, -0.5, 8)  # from 0.0001 to 0.32
grid = {
    "batch_size": [50, 100, 250, 500],
    "epochs": [4, 8, 16, 32],
    "width": [16, 32, 64, 128],
}
grid_models = []
for options in ParameterGrid(grid):
    grid_models += train_models(lrs, seed=len(grid_models), **options)
grid_scores = scores(grid_models, valid)
print(f"best validation accuracy ≈ {grid_scores.max():.1%}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the accuracy against each hyperparameter
axes = {"learning rate": lrs, "batch size": grid["batch_size"]}
axes |= {"epochs": grid["epochs"], "width": grid["width"]}
table = np.moveaxis(grid_scores.reshape(4, 4, 4, 8), -1, 0)
by_value = {}
jitter = np.random.default_rng(0)

fig, panels = plt.subplots(2, 2, figsize=(6.8, 4.8), sharey=True)
for axis, (ax, (name, values)) in enumerate(zip(panels.flat, axes.items())):
    by_value[name] = np.moveaxis(table, axis, 0).reshape(len(values), -1)
    places = np.arange(len(values))
    spots = places[:, None] + jitter.uniform(-0.2, 0.2, by_value[name].shape)
    ax.scatter(spots, by_value[name], s=5, alpha=0.4, lw=0, label="one network")
    middle = np.median(by_value[name], axis=1)
    ax.plot(places, middle, "D-", color=plots.INK, ms=4, lw=1.2, label="median")
    step = len(values) // 4
    ax.set_xticks(places[::step], [f"{value:g}" for value in values[::step]])
    ax.set_xlabel(name)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
fig.supylabel("validation accuracy", fontsize=10.5)
handles, labels = ax.get_legend_handles_labels()
fig.legend(
    handles, labels, loc="outside upper center", ncols=2, markerscale=1.5
)
plots.show(
    "The accuracy of all 512 networks against each of four hyperparameters. "
    "The learning rate has by far the largest effect."
)

# %% [markdown]
# Each panel shows all 512 networks, grouped by one hyperparameter. The learning rate has by far the largest effect,
# partly because we had to search it over such a wide range. The other three are each best at the expensive end of their
# range: many units, many epochs, and small batches, which give more updates in each epoch. When the best value is at
# the edge like this, extend the range if you can afford to.
#
# ### Random search
#
# A grid grows very quickly. With a budget of 16 runs, a grid over four hyperparameters could try only two values of
# each, and so only two learning rates. A **random search** draws every hyperparameter at random for each run, so 16
# runs try 16 learning rates. Draw learning rates and regularization strengths on a logarithmic scale, so that 0.001 to
# 0.01 gets as many runs as 0.01 to 0.1.

# %%
rng = np.random.default_rng(0)
trials = []
for trial in range(16):
    lr = 10 ** rng.uniform(-4, -0.5)
    options = {name: int(rng.choice(values)) for name, values in grid.items()}
    (model,) = train_models([lr], seed=trial, **options)
    trials.append((accuracy(model, valid), lr, options))

best_score, lr, options = max(trials, key=lambda trial: trial[0])
print(f"best validation accuracy ≈ {best_score:.1%}, learning rate ≈ {lr:.3f}")

# %% [markdown]
# With only 16 runs, the search finds a network that is far better than the median network of our grid.
# [A later section](#Going-deeper:-random-search-against-grid-search) compares the two kinds of search at the same cost.
# Libraries such as Optuna go further, and use the earlier results to choose each new run.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    explained = [v.mean(axis=1).var() / table.var() for v in by_value.values()]
    claim("variance explained by the learning rate", explained[0], 0.6, 0.8)
    claim("variance explained by the others", explained[1:], 0.01, 0.12)
    best_places = [np.median(v, axis=1).argmax() for v in by_value.values()]
    claim("the expensive ends are best", best_places[1:] == [0, 3, 3])
    claim(
        "random search minus the median",
        best_score - np.median(grid_scores),
        low=0.2,
    )

# %% [markdown] slides=[{"text": ["To measure it,", "We choose the", "Predict."]}] tags=["slide"]
# ## Optimistic bias from choosing on the test set
#
# Every score is the true accuracy plus some random error. If you choose the highest of many scores, you tend to choose
# a good model *and* a positive error, and that error will not be repeated on new data. So the chosen score is too high
# on average, which is called **optimistic bias** or selection bias.
#
# To measure it, we take the 100 best networks of the grid search, and pretend that our test set has only 500 images. We
# choose the best of several networks on those 500, and then score it on the other 9,500. We repeat this 400 times, with
# other images and other candidates.
#
# **Predict.** No network was trained on these 500 images. With 100 candidates, by how many percentage points will the
# score on them be too high?


# %%
def is_correct(model):
    return (predict(model, test.x).argmax(dim=1) == test.y).numpy()


correct = np.array([is_correct(model) for model in grid_models])
finalists = correct[np.argsort(-grid_scores)[:100]]  # 100 models, 10,000 images
on_all = finalists.sum(axis=1)

numbers = [1, 3, 10, 30, 100]  # how many candidates we choose from
reported, actual = np.zeros((2, 400, len(numbers)))
for repeat in range(400):
    on_500 = finalists[:, rng.choice(10_000, 500, replace=False)].sum(axis=1)
    for i, number in enumerate(numbers):
        candidates = rng.choice(100, number, replace=False)
        winner = candidates[on_500[candidates].argmax()]
        reported[repeat, i] = on_500[winner] / 500
        actual[repeat, i] = (on_all[winner] - on_500[winner]) / 9500

report("bias with 1 candidate   ", gain(reported[:, 0], actual[:, 0]))
report("bias with 100 candidates", gain(reported[:, -1], actual[:, -1]))

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "A score that was used to choose is too high"}] tags=["hide-input", "slide"]
# @title Plot the reported and the actual accuracy of the chosen network
fig, ax = plt.subplots(figsize=(6, 3.3))
labels = ["on the 500 images used to choose", "on the other 9,500"]
for values, label, style in zip([reported, actual], labels, ["o-", "^--"]):
    estimates = [mlpcourse.mean_interval(column) for column in values.T]
    mean, _, high = np.transpose(estimates)
    ax.errorbar(numbers, mean, high - mean, fmt=style, capsize=3, label=label)
ax.set(xscale="log", xlabel="number of candidates")
ax.set_ylabel("accuracy of the chosen network")
ax.set_xticks(numbers, numbers)
ax.minorticks_off()
ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
ax.yaxis.set_major_locator(MultipleLocator(0.01))
ax.legend(loc="lower right")
plots.show(
    "With more candidates, the chosen network's accuracy on the images used to "
    "choose it rises above its accuracy on other images."
)

# %% [markdown]
# With one candidate there is no choice, and the score is unbiased. With more candidates we do find better networks, as
# the lower line shows. But the reported score rises faster. With 100 candidates, the bias is about as large as the gain
# from our best regularization method.
#
# You can make this mistake without writing a loop. If you look at the test score, change something and look again, you
# are doing the same search by hand. The same is true if you report the best seed or the best epoch. The best
# *validation* score of a search is biased in the same way, and that is why we keep a separate test set. In this chapter
# we have scored many models on the test set, but we chose their hyperparameters on the validation set. With little
# data, **nested cross-validation** does the same job: an inner cross-validation chooses, and an outer one scores.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim(
        "bias with 1 candidate",
        gain(reported[:, 0], actual[:, 0]).mean,
        -0.3,
        0.3,
    )
    claim(
        "bias with 100, interval",
        gain(reported[:, -1], actual[:, -1])[1:],
        0.5,
        1.7,
    )
    claim(
        "choosing finds better networks", np.diff(actual.mean(axis=0))[:3] > 0
    )

# %% [markdown]
# ## Going deeper: L2 regularization in Adam and AdamW
#
# With plain SGD, L2 regularization and weight decay are the same. With Adam they are not. `Adam(weight_decay=...)` adds
# $\lambda\boldsymbol{\theta}$ to the gradient, and then divides the sum by its recent size. `AdamW` shrinks the
# parameters separately, outside that division, which is called *decoupled* weight decay. To see the difference, we make
# one update to two weights whose gradient from the loss is zero.

# %%
for optimizer_class in (torch.optim.SGD, torch.optim.AdamW, torch.optim.Adam):
    theta = torch.tensor([10.0, 1.0], requires_grad=True)
    theta.grad = torch.zeros(2)
    optimizer_class([theta], lr=0.1, weight_decay=0.01).step()
    print(f"{optimizer_class.__name__:6}", theta.detach().numpy().round(3))

# %% [markdown]
# SGD and AdamW multiply both weights by $1 - \eta\lambda = 0.999$. Adam subtracts a full step of $\eta = 0.1$ from
# each, because its division cancels $\lambda$. So Adam's penalty acts strongly on weights with small gradients, and
# weakly on the others.
#
# `AdamW` has `weight_decay=0.01` by default, while the other two have 0. Large models often leave the biases and the
# normalization layers without decay, by putting them in a separate parameter group of the optimizer.
#
# ## Going deeper: the error of cross-validation
#
# We can test cross-validation itself, because we have ten separate training sets, and a model trained on each. We
# measure each model's true accuracy on 10,000 unused images from `pool`. (MNIST's test images come from other writers,
# so they would not measure quite the same thing.) Then we see how far the cross-validation scores are from it.

# %%
folds = np.array([cross_validate(data) for data in train_sets])
true_scores = scores(retrained, take(pool, range(40_000, 50_000)))

fold_errors = folds - true_scores[:, None]
one_fold = np.sqrt(np.mean(fold_errors**2))
five_folds = np.sqrt(np.mean(fold_errors.mean(axis=1) ** 2))
print(f"root mean square error of one fold ≈ {one_fold:.1%}")
print(f"root mean square error of the mean of five ≈ {five_folds:.1%}")
report("cross-validation minus true accuracy", gain(folds.mean(1), true_scores))

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the scores of the folds and the true accuracies
fig, ax = plt.subplots(figsize=(6.4, 3.4))
place = np.arange(1, 11)
spots = place[:, None] + np.linspace(-0.16, 0.16, 5)
ax.scatter(spots, folds, s=14, alpha=0.65, lw=0, label="one fold")
means = folds.mean(axis=1)
ax.plot(place, means, "D", ms=5, color=plots.INK, label="mean of five folds")
line = {"color": plots.ORANGE, "lw": 2.5, "zorder": 0}
ax.hlines(
    true_scores, place - 0.35, place + 0.35, label="true accuracy", **line
)
ax.set(xlabel="training set of 500 images", ylabel="accuracy", xticks=place)
ax.yaxis.set_major_locator(MultipleLocator(0.05))
ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
fig.legend(loc="outside upper center", ncols=3)
plots.show(
    "For ten training sets, single folds vary widely around the true accuracy, "
    "and the means of five folds lie closer to it."
)

# %% [markdown]
# A single fold is often wrong by several percentage points, and the mean of five has about half of that error. The mean
# tends to be a little too low, because each of its models had only 400 images and 20% fewer updates.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("error of one fold", one_fold, 0.025, 0.05)
    claim("five folds over one", five_folds / one_fold, 0.35, 0.7)
    claim("mean error of cross-validation", fold_errors.mean(), -0.028, -0.001)

# %% [markdown]
# ## Going deeper: random search against grid search
#
# Which search finds the better network in 16 runs? We can simulate both from our 512 networks, without training again.
# A small grid takes two values on each axis, half of the range apart, and there are 32 such grids. A random search
# takes any 16 of the 512 networks. Each search chooses its best network by validation accuracy, and we record the test
# accuracy of that network.
#
# We also simulate a case in which two of the four hyperparameters have no effect. In that case a search always gets the
# largest width and number of epochs, whatever it asks for.

# %%
# index[lr, batch size, epochs, width] is a network's place in grid_models.
index = np.moveaxis(np.arange(512).reshape(4, 4, 4, 8), -1, 0)
test_scores = correct.mean(axis=1)


def result_of(search):
    return test_scores[search[grid_scores[search].argmax()]]


def simulate(index):
    """The results of all 32 grid searches, and of 1,000 random searches."""
    by_grid, by_random = [], []
    for a, b, c, d in product(range(4), range(2), range(2), range(2)):
        by_grid.append(result_of(index[a::4, b::2, c::2, d::2].ravel()))
    for _ in range(1000):
        search = rng.choice(index.ravel(), 16, replace=False)
        by_random.append(result_of(search))
    return by_grid, by_random


two_fixed = np.broadcast_to(index[:, :, -1:, -1:], index.shape)
cases = {"all four matter": simulate(index)}
cases["two have no effect"] = simulate(two_fixed)
for name, (by_grid, by_random) in cases.items():
    print(f"{name}: mean test accuracy")
    print(f"  grid ≈ {np.mean(by_grid):.1%}, random ≈ {np.mean(by_random):.1%}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot how often each kind of search reaches each accuracy
fig, panels = plt.subplots(1, 2, figsize=(7.6, 3.1), sharex=True, sharey=True)
for ax, (name, (by_grid, by_random)) in zip(panels, cases.items()):
    ax.ecdf(by_grid, complementary=True, label="grid")
    ax.ecdf(by_random, complementary=True, label="random", ls="--")
    ax.set(
        title=name, xlabel="test accuracy", xlim=(0.79, 0.89), ylim=(0, 1.03)
    )
    ax.xaxis.set_major_locator(MultipleLocator(0.02))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
panels[0].set_ylabel("searches that reach it")
panels[0].yaxis.set_major_formatter(PercentFormatter(1))
panels[0].legend(loc="lower left")
plots.show(
    "The share of searches that reach each accuracy. Grid and random search "
    "are almost equal, unless some hyperparameters have no effect."
)

# %% [markdown]
# A curve further to the right is better. With the real scores, the two methods are almost equal: their difference is
# small compared with the variation from one search to the next. All four of our hyperparameters have some effect, and a
# grid covers each of them evenly.
#
# When two hyperparameters have no effect, the grid runs only four different experiments, four times each, and random
# search is better. You rarely know in advance which case you are in. So random search is the safer choice, and you can
# also stop it or extend it after any number of runs.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    leads = [np.mean(r) - np.mean(g) for g, r in cases.values()]
    claim(
        "lead of random search over its spread",
        leads[0] / np.std(cases["all four matter"][1]),
        -0.5,
        0.5,
    )
    claim("lead when two have no effect", leads[1], 0.003, 0.025)

# %% [markdown]
# ## Practical advice for generalization
#
# 1. Set the test set aside first. Work out from its size how small a difference it can show. If the validation set
#    would have only a few hundred examples, cross-validate.
# 2. Get a high training score, with a wide enough network and a tuned learning rate. Regularization cannot help a model
#    that underfits.
# 3. If a gap remains, draw a learning curve. If the validation score is still rising, try to get more data.
# 4. Try weight decay with AdamW, and tune it together with the learning rate. Then try data augmentation, dropout and
#    label smoothing. Keep each only if the validation score improves.
# 5. Use early stopping when you do not know how long to train, or when the predicted probabilities matter.
# 6. Search at random, and confirm the best hyperparameters on new seeds. Then score the test set once, and report that
#    score with its confidence interval.
#
# ## Summary
#
# - A network with enough capacity can fit even random labels. Only examples that it was not trained on show how well it
#   generalizes.
# - The expected squared error is noise plus squared bias plus variance. In small models, more capacity lowers the bias
#   and raises the variance. Beyond the interpolation threshold the error can fall again, which is double descent.
# - Weight decay shrinks the weights, dropout adds noise, label smoothing limits the confidence, and early stopping
#   limits the training. An ensemble averages several models. The best of these gained about one percentage point for
#   us, and more data gained far more.
# - A test score depends on the seed, the training set and the test set. The seed can be the smallest of the three.
# - Cross-validation gives a more reliable score from little data. A score that was used to make a choice is too high on
#   average.
#
# ## Further reading
#
# - Geman, Bienenstock and Doursat (1992), [Neural Networks and the Bias/Variance
#   Dilemma](https://doi.org/10.1162/neco.1992.4.1.1). Applies the bias-variance trade-off to neural networks.
# - Belkin, Hsu, Ma and Mandal (2019), [Reconciling modern machine-learning practice and the classical bias-variance
#   trade-off](https://arxiv.org/abs/1812.11118). Describes double descent. Nakkiran and others (2019), in [Deep Double
#   Descent](https://arxiv.org/abs/1912.02292), find it in large networks, and also as the number of epochs grows.
# - Zhang, Bengio, Hardt, Recht and Vinyals (2017), [Understanding deep learning requires rethinking
#   generalization](https://arxiv.org/abs/1611.03530). The experiment with random labels, on large image classifiers.
# - Loshchilov and Hutter (2019), [Decoupled Weight Decay Regularization](https://arxiv.org/abs/1711.05101). Introduces
#   AdamW.
# - Srivastava, Hinton, Krizhevsky, Sutskever and Salakhutdinov (2014), [Dropout: A Simple Way to Prevent Neural
#   Networks from Overfitting](https://jmlr.org/papers/v15/srivastava14a.html). Explains dropout as a cheap ensemble of
#   many smaller networks.
# - Szegedy, Vanhoucke, Ioffe, Shlens and Wojna (2016), [Rethinking the Inception Architecture for Computer
#   Vision](https://arxiv.org/abs/1512.00567). Introduces label smoothing.
# - Bergstra and Bengio (2012), [Random Search for Hyper-Parameter
#   Optimization](https://jmlr.org/papers/v13/bergstra12a.html). Finds that only a few hyperparameters matter on any one
#   dataset, and that they differ between datasets.
# - Cawley and Talbot (2010), [On Over-fitting in Model Selection and Subsequent Selection Bias in Performance
#   Evaluation](https://jmlr.org/papers/v11/cawley10a.html). Shows that the optimistic bias can be as large as the
#   differences between the methods that are compared.
#
# ## Exercises
#
# ### Exercise 12.1: What weight decay leaves (warm-up)
#
# One feature is zero in every training example, so its weights never get a gradient. Write
# `surviving_share(rates, decay)`, which returns the fraction of such a weight that is left after training with AdamW.
# `rates` lists the learning rate of each update, and `decay` is $\lambda$. What is left after 400 updates with a
# learning rate of 0.01, if $\lambda$ is PyTorch's default of 0.01? What if $\lambda$ is 1?


# %% tags=["exercise"]
def surviving_share(rates, decay):
    return ...  # your code here


check("12.1", surviving_share)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# With no gradient, update $t$ only multiplies the weight by $1 - \eta_t \lambda$. So the answer is the product of these
# factors. When they are near 1, the product is close to $\exp(-\lambda \sum_t \eta_t)$. The default leaves 96% of the
# weight, so it does almost nothing in such a short run. With $\lambda = 1$, less than 2% is left. This is why our short
# runs needed a large $\lambda$, and why a longer run needs a smaller one.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def surviving_share_solution(rates, decay):
    return math.prod(1 - lr * decay for lr in rates)


check("12.1", surviving_share_solution)
for decay in (0.01, 1):
    print(f"decay {decay}: {surviving_share_solution([0.01] * 400, decay):.1%}")

# %% [markdown] slides=[{"text": ["Suppose that each", "Write trials_needed(good, chance).", "It returns the", "How many trials", "How does that"]}] tags=["slide"]
# ### Exercise 12.2: How many random trials? (warm-up)
#
# Suppose that each trial of a random search finds good hyperparameters with the probability `good`, independently of
# the other trials. Write `trials_needed(good, chance)`. It returns the smallest number of trials for which the
# probability of at least one success is `chance` or more. How many trials give a 95% chance of reaching the best 5% of
# the search space? How does that depend on the number of hyperparameters?


# %% tags=["exercise"]
def trials_needed(good, chance):
    return ...  # your code here


check("12.2", trials_needed)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# If one trial succeeds with the probability $p$, then $n$ trials all fail with the probability $(1 - p)^n$. For a
# chance $c$ of success, we need $(1 - p)^n \le 1 - c$. Take logarithms, and divide by $\ln(1 - p)$. That number is
# negative, so the inequality changes direction: $n \ge \ln(1 - c) / \ln(1 - p)$. Round up, and leave a whole number as
# it is.
#
# For the best 5%, this gives 59 trials. The number of hyperparameters does not appear in the formula. But if many of
# them matter, or if the ranges are badly chosen, the best 5% may not be very good.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def trials_needed_solution(good, chance):
    return math.ceil(math.log(1 - chance) / math.log(1 - good))


check("12.2", trials_needed_solution)
print(trials_needed_solution(0.05, 0.95))

# %% [markdown]
# ### Exercise 12.3: Folds that keep groups together (core)
#
# If one writer's digits are in both the training set and the validation set, the score does not tell you how well the
# model does on new writers. Write `group_folds(groups, k)`. `groups` is a NumPy array with the writer's ID for each
# example. Return an array with a fold from 0 to `k - 1` for each example. All examples of a writer must be in one fold,
# and the numbers of writers in the folds may differ by at most one. The IDs can be any whole numbers, and the examples
# are in no particular order.


# %% tags=["exercise"]
def group_folds(groups, k):
    return ...  # your code here


check("12.3", group_folds)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Assign the writers to folds, and not the examples. `np.unique` can renumber the writers as 0, 1, 2 and so on, and the
# remainder of the new number after division by `k` gives the fold. The remainder of the original ID would also keep
# each writer in one fold, but it could leave a fold empty. Expect the grouped score to be lower than an ungrouped one.
# It is the score to trust if the model will be used on new writers.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def group_folds_solution(groups, k):
    _, renumbered = np.unique(groups, return_inverse=True)
    return renumbered % k


check("12.3", group_folds_solution)

# %% [markdown]
# ### Exercise 12.4: Two models on one test set (core)
#
# `a` and `b` are Boolean NumPy arrays that say which test images two models classified correctly. Write
# `paired_error(a, b)`, which returns the standard error of the difference between their accuracies. That is the
# standard deviation that the difference would have over new test sets of this size.
#
# Treat the difference as the mean of one number for each image, and estimate the variance of that number with $n - 1$
# in the denominator. NumPy does not subtract Booleans, so convert them first. Try it on `is_correct(model)` for two of
# this chapter's models, and compare the result with the standard error that two separate test sets would give.


# %% tags=["exercise"]
def paired_error(a, b):
    return ...  # your code here


check("12.4", paired_error)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# An image contributes $+1$ if only the first model is correct, $-1$ if only the second is correct, and 0 otherwise. The
# difference in accuracy is the mean of these numbers, so its standard error is their standard deviation divided by
# $\sqrt{n}$. Images that are easy for both models, or hard for both, contribute 0. On separate test sets, the two
# variances would add instead. Below we compare one network with weight decay and one without. Pairing by image reduces
# the standard error by more than a third.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def paired_error_solution(a, b):
    return (a.astype(float) - b).std(ddof=1) / math.sqrt(len(a))


check("12.4", paired_error_solution)
first = is_correct(results["weight decay"]["models"][0])
second = is_correct(results["none"]["models"][0])
separate = math.sqrt((first.var(ddof=1) + second.var(ddof=1)) / 10_000)
together = paired_error_solution(first, second)
print(f"standard error on separate test sets ≈ {separate:.2%}")
print(f"standard error on the same test set  ≈ {together:.2%}")

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["claims", "solution", "hide-cell"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("separate test sets", separate, 0.004, 0.005)
    claim("same test set over separate ones", together / separate, 0.3, 0.66)

# %% [markdown]
# ### Exercise 12.5: Early stopping with label noise (core)
#
# Early stopping did not improve our accuracy, but our labels were correct. The cell below replaces the labels of 150 of
# the 500 training images with random digits. Predict what early stopping will gain now. First compare it with no
# regularization at a learning rate of 0.03, using `train_models`. Then use `study` with `low_lrs`, so that each method
# chooses its own learning rate.

# %% tags=["exercise"]
torch.manual_seed(0)
noisy_train = Split(train.x, train.y.clone())
noisy_train.y[:150] = torch.randint(10, (150,))
# your code here

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# As on the rings, the network learns the pattern first and the wrong labels later. So early stopping should gain a lot,
# and at a learning rate of 0.03 it does. But when each method chooses its own learning rate, the gain almost
# disappears. Without early stopping, the search chooses a learning rate so low that the run ends before the network has
# memorized the wrong labels. A low learning rate with a fixed number of updates is itself a form of early stopping. A
# comparison at only one learning rate would have made early stopping look far better than it is.
#
# </details>

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
lrs = [0.03] * 10
plain = scores(train_models(lrs, data=noisy_train), test)
stopped = scores(train_models(lrs, data=noisy_train, patience=10), test)
report("gain at a learning rate of 0.03", gain(stopped, plain))

tuned_plain = study(low_lrs, noisy_train)
tuned_stopped = study(low_lrs, noisy_train, patience=[10])
tuned_gain = gain(tuned_stopped["test"], tuned_plain["test"])
report("gain at the best learning rates", tuned_gain)
print(f"learning rate chosen without early stopping ≈ {tuned_plain['lr']}")

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["claims", "solution", "hide-cell"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("gain at 0.03, interval", gain(stopped, plain)[1:], 6, 22)
    claim("gain after tuning, interval", tuned_gain[1:], -2.5, 2.5)
    claim("chosen learning rate", tuned_plain["lr"], high=0.004)

# %% [markdown]
# ### Exercise 12.6: Temperature scaling (challenge)
#
# Our runs of 100 epochs had a high validation loss because their logits were too large. This can be corrected after
# training, by dividing all logits by one number, the temperature of exercise 5.2. The method is called **temperature
# scaling**. Write `best_temperature(logits, y)`, which returns the temperature between 0.1 and 10 that gives the lowest
# cross-entropy on these tensors, to within 1%. On which set should you choose it? What does it do to the accuracy?


# %% tags=["exercise"]
def best_temperature(logits, y):
    return ...  # your code here


check("12.6", best_temperature)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# There is only one number to find, and the loss has a single minimum, so any one-dimensional search works. Choose the
# temperature on the validation set. On the training set every image is classified correctly, so the lowest temperature
# would always give the lowest loss. Dividing by a positive number keeps the order of the logits, so the accuracy does
# not change. Below we take one of the runs of 100 epochs, and bring its test loss down to about that of early stopping.
#
# </details>

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
from scipy.optimize import minimize_scalar


def best_temperature_solution(logits, y):
    def loss(temperature):
        return F.cross_entropy(logits.double() / temperature, y).item()

    return minimize_scalar(loss, bounds=(0.1, 10)).x


check("12.6", best_temperature_solution)
model = long_models[0]
temperature = best_temperature_solution(predict(model, valid.x), valid.y)
logits = predict(model, test.x)
before = F.cross_entropy(logits, test.y)
after = F.cross_entropy(logits / temperature, test.y)
print(f"temperature ≈ {temperature:.2f}")
print(f"test loss before ≈ {before:.2f}, after ≈ {after:.2f}")
print(f"test loss with early stopping ≈ {test_losses['early stopping']:.2f}")

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["claims", "solution", "hide-cell"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("temperature", temperature, 1.8, 2.8)
    claim("test loss before", before, 0.54, 0.8)
    claim("test loss after", after, 0.38, 0.5)
    claim(
        "after minus early stopping",
        after - test_losses["early stopping"],
        -0.07,
        0.05,
    )
