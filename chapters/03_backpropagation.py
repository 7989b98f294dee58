# %% [markdown] slides=[{"text": ["A small network", "The perceptron rule", "When the prediction"], "title": "How should a hidden weight change?"}] tags=["slide"]
# # Backpropagation
#
# In the last chapter we solved XOR by choosing nine parameters by hand. A small network that recognizes handwritten
# digits has about 80,000 parameters, so it must learn them from examples. The perceptron rule cannot do this, because
# it compares a unit's output with a target, and a hidden unit has no target. When the prediction is wrong, how should a
# weight in a hidden layer change?
#
# Calculus answers this question for one weight. **Backpropagation**, or backprop, is the algorithm that answers it for
# all the weights at once. We work through it for a small network on paper, and then for any network. The result is four
# equations, and each becomes one line of NumPy. With those lines you will train a network to recognize digits.
#
# **You will be able to** compute a small network's gradient by hand, derive and test the matrix equations of
# backpropagation, train a network with mini-batch stochastic gradient descent, and recognize a local minimum and a
# saddle point.
#
# **Builds on** [chapter 2](02_hidden_layers.ipynb) and derivatives. **Time:** about 100 minutes to read, under a minute
# to run. A good place for a break is the lab, near the middle. "Going deeper" adds about 15 minutes, and the exercises
# about 90.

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
import matplotlib.pyplot as plt
import numpy as np

from mlpcourse import check, plots

plots.use_style()

# %% [markdown] slides=[{"text": ["A real network", "If it is positive,", "If it is negative,", "One rule covers", "w \\leftarrow w", "The learning rate"], "title": "Gradient descent steps against the derivative"}, {"text": ["The example is", "Its derivative is", "Predict."]}] tags=["slide"]
# ## Gradient descent
#
# To improve a network, we need one number that measures how wrong its predictions are. A **loss function**, also called
# a cost or objective function, computes that number. For an example with target $y$ and prediction $\hat{y}$, this
# chapter uses the squared error of chapter 1, also called the **squared loss**:
#
# $$
# \ell = \tfrac12 (\hat{y} - y)^2 .
# $$
#
# The $\tfrac12$ cancels the 2 that appears when we differentiate. [Chapter 5](05_loss_functions.ipynb) covers other
# loss functions.
#
# ### One parameter
#
# Take the smallest possible model, $\hat{y} = wx$, and one example, $x = 2$ and $y = 3$. The example is fixed, so the
# loss depends only on the weight: $\ell = \tfrac12 (2w - 3)^2$. Its derivative is $d\ell / dw = (2w - 3) \cdot 2$.
#
# You can see that the best weight is 1.5. A real network has no formula for its best weights, so suppose that we know
# only the derivative at the current $w$. If it is positive, a smaller $w$ lowers the loss. If it is negative, a larger
# $w$ does. One rule covers both cases:
#
# $$
# w \leftarrow w - \eta \frac{d\ell}{dw} .
# $$
#
# Applying this rule once is an **update**, also called a step or an iteration. Applying it repeatedly is **gradient
# descent**. The **learning rate** $\eta$ (eta), or step size, is a positive number that we choose.
#
# **Predict.** Start at $w = 0.5$ with $\eta = 0.05$. What is $w$ after one update? Do the later steps grow or shrink?


# %%
def descend(w, lr, updates):
    path = [w]
    for _ in range(updates):
        derivative = (2 * w - 3) * 2
        w = w - lr * derivative
        path.append(w)
    return np.array(path)


print(descend(0.5, lr=0.05, updates=5).round(3))

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The steps shrink, unless the learning rate is too large"}] tags=["hide-input", "slide"]
# @title Plot five updates with three learning rates
from itertools import pairwise

fig, panels = plt.subplots(1, 3, figsize=(7.2, 2.6), sharey=True)
grid = np.linspace(-0.6, 3.6, 200)
titles = {0.05: "slow", 0.4: "oscillates", 0.53: "diverges"}
style = {"arrowstyle": "->", "color": plots.BLUE, "shrinkA": 0, "shrinkB": 1}
for ax, (lr, title) in zip(panels, titles.items()):
    path = descend(0.5, lr, updates=5)
    visited = np.column_stack([path, (2 * path - 3) ** 2 / 2])
    ax.plot(grid, (2 * grid - 3) ** 2 / 2, color=plots.GREY)
    ax.scatter(*visited.T, s=14, color=plots.BLUE, zorder=3)
    for start, end in pairwise(visited):
        ax.annotate("", end, start, arrowprops=style)
    ax.set(title=rf"$\eta$ = {lr}: {title}", xlabel="weight $w$")
panels[0].set(ylabel=r"loss $\ell$", ylim=(-0.3, 7))
plots.show(
    "Five updates on a parabola. With a small learning rate the loss falls "
    "slowly, with a larger one it falls from side to side, and with the "
    "largest it rises."
)

# %% [markdown]
# The three panels use three different learning rates. On the left the steps shrink, because the derivative is smaller
# near the minimum. In the middle each step jumps over the minimum, but the weight still **converges**: it approaches
# the best value. On the right the loss rises at every update, and we say that training **diverges**. A derivative
# describes the loss only near one point, so the steps must be small.
# [Chapter 10](10_learning_rate_decay.ipynb#The-largest-stable-learning-rate) works out how small.
#
# ### Many parameters: the gradient
#
# We collect all the weights and biases of a network in one vector $\boldsymbol{\theta}$ (theta). The **partial
# derivative** $g_m = \partial \ell / \partial \theta_m$ is the derivative of the loss with respect to parameter $m$,
# while the other parameters stay fixed. The vector $\mathbf{g}$ of all these partial derivatives is the **gradient**,
# also written $\nabla \ell$. Gradient descent updates every parameter at once:
#
# $$
# \boldsymbol{\theta} \leftarrow \boldsymbol{\theta} - \eta\, \mathbf{g} .
# $$
#
# Why does this lower the loss? Parameter $m$ moves by $-\eta g_m$, which changes the loss by about $g_m$ times that
# amount. A small change in one parameter has almost no effect on the other partial derivatives, so the effects of small
# changes add up. The total change in the loss is about
#
# $$
# \sum_m g_m \cdot (-\eta g_m) = -\eta \sum_m g_m^2 .
# $$
#
# A sum of squares cannot be negative. So, unless the gradient is zero, a small enough step lowers the loss.
#
# With two parameters we can draw this. The graph of the loss as a function of the parameters is the **loss surface**,
# or loss landscape. The figure shows it from above, for the mean loss of the model $\hat{y} = wx + b$ on three
# examples. Each grey **contour line** joins points with equal loss.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The negative gradient is perpendicular to the contours"}] tags=["hide-input", "slide"]
# @title Plot the loss surface of a linear unit
line_inputs = np.array([[-1.0, 1.0], [1.0, 1.0], [2.0, 1.0]])  # x, and 1 for b
line_targets = np.array([-1.0, 2.0, 3.0])


def line_loss(theta):
    return ((theta @ line_inputs.T - line_targets) ** 2).mean(axis=-1) / 2


def line_gradient(theta):
    return (theta @ line_inputs.T - line_targets) @ line_inputs / 3


def plane(first, second):
    """The points of a grid, with their two coordinates in the last axis."""
    return np.stack(np.meshgrid(first, second), axis=-1)


def draw_downhill(ax, points, gradients):
    directions = -gradients / np.linalg.norm(gradients, axis=-1, keepdims=True)
    style = {"angles": "xy", "scale": 30, "width": 0.004, "pivot": "middle"}
    ax.quiver(*points.T, *directions.T, color=plots.INK, **style)


line_path = [np.array([-1.7, 1.2])]
for _ in range(80):
    line_path.append(line_path[-1] - 0.15 * line_gradient(line_path[-1]))
line_path = np.array(line_path)

fig, ax = plt.subplots(figsize=(5.2, 3.6))
fine = plane(np.linspace(-2, 4, 80), np.linspace(-2, 2, 80))
levels = [0.2, 0.7, 1.6, 3, 5, 8, 12]
lines = ax.contour(
    *fine.T, line_loss(fine).T, levels, colors=plots.GREY, linewidths=0.8
)
ax.clabel(lines, fmt="%g", fontsize=9)
coarse = plane(np.linspace(-1.6, 3.6, 6), np.linspace(-1.6, 1.6, 4))
draw_downhill(ax, coarse, line_gradient(coarse))
ax.plot(*line_path.T, "o-", markersize=3.5)
ax.plot(*line_path[-1], "*", color=plots.RED, markersize=13)
ax.annotate("start", line_path[0], (-8, -15), textcoords="offset points")
ax.set(xlabel="weight $w$", ylabel="bias $b$", aspect="equal")
plots.show(
    "Elliptical contour lines around one minimum. Arrows cross them at right "
    "angles, and a path of gradient descent follows the arrows to the minimum."
)

# %% [markdown]
# The black arrows show the direction of $-\mathbf{g}$. This is the direction in which the loss falls fastest, and it is
# perpendicular to the contour lines. It does not usually point straight at the minimum (the star), so the blue path of
# gradient descent is curved. Our task now is to compute the gradient for a network.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    slow, jumping, rising = (descend(0.5, rate, 5) - 1.5 for rate in titles)
    claim("the steps shrink", np.diff(abs(np.diff(slow))) < 0)
    claim("each step jumps over the minimum", jumping[1:] * jumping[:-1] < 0)
    claim("the jumps converge", np.diff(abs(jumping)) < 0)
    claim("the loss rises at every update", np.diff(abs(rising)) > 0)
    best_line = np.linalg.lstsq(line_inputs, line_targets, rcond=None)[0]
    claim("distance from the star", abs(line_path[-1] - best_line), 0, 0.02)
    moves = np.diff(line_path, axis=0)
    turn = np.ptp(np.degrees(np.arctan2(moves[:, 1], moves[:, 0])))
    claim("degrees by which the path turns", turn, low=30)

# %% [markdown]
# ## A small network to compute by hand
#
# Our worked example is a 2-2-1 network. Its hidden units use the sigmoid, and its output has no activation function.
# The weight $w^{(l)}_{jk}$ belongs to layer $l$, and goes *to* unit $j$ *from* unit $k$. (The straight $l$ is the
# number of a layer, and the curly $\ell$ is the loss.)

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Draw the network
links = [(1, 1, 1), (1, 1, 2), (1, 2, 1), (1, 2, 2), (2, 1, 1), (2, 1, 2)]
units = [(1, 1), (1, 2), (2, 1)]
names = {(0, 1): "$x_1$", (0, 2): "$x_2$"}
names |= dict(zip(units, ["$a^{(1)}_1$", "$a^{(1)}_2$", r"$\hat{y}$"]))
symbols = {(l, j, k): f"$w^{{({l})}}_{{{j}{k}}}$" for l, j, k in links}
biases = {(l, j): f"bias $b^{{({l})}}_{j}$" for l, j in units}
captions = ["input", "layer 1: sigmoid", "layer 2: linear"]


def draw_example(**options):
    plots.network([2, 2, 1], layers=captions, **options)


draw_example(nodes=names, edges=symbols, notes=biases)
plots.show(
    "A network with two inputs, two hidden units and one output. Its six "
    "weights and three biases are named."
)

# %% [markdown]
# Each hidden unit, $j = 1$ or $2$, computes a weighted sum $z$, its pre-activation. It then applies the sigmoid to get
# its activation $a$. The output unit computes only the sum:
#
# $$
# \begin{aligned}
# z^{(1)}_j &= w^{(1)}_{j1} x_1 + w^{(1)}_{j2} x_2 + b^{(1)}_j \\
# a^{(1)}_j &= \sigma\big(z^{(1)}_j\big) \\
# z^{(2)}_1 &= w^{(2)}_{11} a^{(1)}_1 + w^{(2)}_{12} a^{(1)}_2 + b^{(2)}_1 \\
# \hat{y} &= z^{(2)}_1 .
# \end{aligned}
# $$
#
# We use the input $\mathbf{x} = (2, -1)$, the target $y = 3$, and these parameters:
#
# $$
# \begin{aligned}
# W^{(1)} &= \begin{pmatrix} 1 & 3 \\ -1 & -2 \end{pmatrix}, \\
# \mathbf{b}^{(1)} &= \begin{pmatrix} 1 \\ \ln 4 \end{pmatrix}, \\
# W^{(2)} &= \begin{pmatrix} 3 & -1 \end{pmatrix}, \quad b^{(2)}_1 = 0.3 .
# \end{aligned}
# $$
#
# We chose the bias $\ln 4$ so that you need no calculator: $\sigma(\ln 4) = 1 / (1 + \tfrac14) = 0.8$. Here is the
# forward pass, also called forward propagation, followed by the loss:
#
# $$
# \begin{aligned}
# z^{(1)}_1 &= 1 \cdot 2 + 3 \cdot (-1) + 1 = 0 \\
# z^{(1)}_2 &= -1 \cdot 2 - 2 \cdot (-1) + \ln 4 \\
# &= \ln 4 \\
# a^{(1)}_1 &= \sigma(0) = 0.5 \\
# a^{(1)}_2 &= \sigma(\ln 4) = 0.8 \\
# \hat{y} &= 3 \cdot 0.5 - 1 \cdot 0.8 + 0.3 = 1 \\
# \ell &= \tfrac12 (1 - 3)^2 = 2 .
# \end{aligned}
# $$
#
# In code we keep the parameters in dictionaries, so that `W[1]` is $W^{(1)}$.


# %%
def sigmoid(z):
    return 1 / (1 + np.exp(-z))


x, y = np.array([2.0, -1.0]), 3.0
W = {1: np.array([[1.0, 3.0], [-1.0, -2.0]]), 2: np.array([[3.0, -1.0]])}
b = {1: np.array([1.0, np.log(4)]), 2: np.array([0.3])}

a1 = sigmoid(W[1] @ x + b[1])
y_hat = W[2] @ a1 + b[2]
print("hidden activations", a1, " prediction", y_hat)


# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The forward pass predicts 1, and the target is 3"}] tags=["hide-input", "slide"]
# @title Draw the forward pass
def number(value):
    return f"${round(float(value), 4):g}$"


weights = {(l, j, k): number(W[l][j - 1, k - 1]) for l, j, k in links}
activations = dict(zip(names, map(number, [*x, *a1, *y_hat])))
notes = ["bias 1, so $z = 0$", r"bias $\ln 4$, so $z = \ln 4$", "bias 0.3"]
notes = dict(zip(units, notes))
draw_example(nodes=activations, edges=weights, notes=notes, flow="forward")
plots.show(
    "The forward pass. Arrows point to the output, with weights on the "
    "connections and activations in the units."
)

# %% [markdown] slides=[{"text": ["We can estimate", "\\frac{\\partial \\ell}{\\partial \\theta_m}", "Predict."]}] tags=["slide"]
# The network predicts 1, and the target is 3. It has nine parameters, so we need nine partial derivatives.
#
# ## Numerical gradients: finite differences
#
# We can estimate a partial derivative without calculus. Increase one parameter by a tiny amount $h$ and compute the
# loss. Decrease it by $h$ and compute the loss again. Then divide the change in the loss by the change in the
# parameter:
#
# $$
# \frac{\partial \ell}{\partial \theta_m} \approx \frac{\ell(\theta_m + h) - \ell(\theta_m - h)}{2h} .
# $$
#
# This is the method of **finite differences**, in the form called the central difference. Its result is a **numerical
# gradient**. A gradient that comes from calculus is an **analytic gradient**.
#
# **Predict.** The prediction is too low. Would increasing $w^{(2)}_{11}$ raise the loss or lower it? What about
# $w^{(1)}_{21}$, which goes into a unit whose outgoing weight is negative?


# %% slides=[{"show": ["output"], "text": ["Increasing w^{(2)}_{11} lowers", "Because x_1 is", "So its partial"], "title": "Finite differences give the answer, one weight at a time"}] tags=["slide"]
def finite_differences(compute_loss, array, h=1e-5):
    """Estimate the gradient for `array`, which compute_loss() must use."""
    gradient = np.zeros_like(array)
    for index in np.ndindex(array.shape):  # every position in the array
        original = array[index]
        array[index] = original + h
        above = compute_loss()
        array[index] = original - h
        below = compute_loss()
        array[index] = original
        gradient[index] = (above - below) / (2 * h)
    return gradient


def example_loss():
    y_hat = W[2] @ sigmoid(W[1] @ x + b[1]) + b[2]
    return (y_hat[0] - y) ** 2 / 2


for l in (1, 2):
    print(f"W[{l}]:", finite_differences(example_loss, W[l]).round(4).tolist())
    print(f"b[{l}]:", finite_differences(example_loss, b[l]).round(4).tolist())

# %% [markdown]
# Increasing $w^{(2)}_{11}$ lowers the loss: its partial derivative is $-1$. Because $x_1$ is positive, increasing
# $w^{(1)}_{21}$ raises the activation of the second hidden unit, which makes the prediction even lower. So its partial
# derivative is positive, 0.64.
#
# This method is too slow for training, because it needs two forward passes for each parameter. That is 18 here, and
# about 160,000 for the digit network, for a single update. We will use these nine numbers to check a faster method.
#
# ## The chain rule, one weight at a time
#
# A weight changes the loss indirectly. It changes a weighted sum, which changes an activation, which changes the next
# sum. The **chain rule** gives the derivative along such a path. If $v$ changes three times as fast as $u$, and $\ell$
# changes twice as fast as $v$, then $\ell$ changes six times as fast as $u$:
#
# $$
# \frac{\partial \ell}{\partial u} = \frac{\partial \ell}{\partial v} \, \frac{\partial v}{\partial u} .
# $$
#
# We will meet three kinds of derivative, and it helps to keep them separate.
#
# | Name | What it describes |
# | --- | --- |
# | The gradient for $u$: $\partial \ell / \partial u$ | How the *loss* changes with $u$, through all later operations |
# | A **local derivative**: $\partial v / \partial u$ | How the result $v$ of *one operation* changes with its input |
# | The activation's derivative: $f'(z)$ | The local derivative of one particular operation, $a = f(z)$ |
#
# Strictly, the gradient is the whole vector. But people also say "the gradient for a weight" for one entry of it, and
# so do we. In these words, the chain rule says: **multiply the local derivatives along the path to the loss.**
#
# ### A weight of the output layer
#
# The weight $w^{(2)}_{11}$ changes $z^{(2)}_1$, which is the prediction, and the prediction changes the loss. This path
# has two operations. The local derivative of the loss $\tfrac12 (\hat{y} - y)^2$ is $\hat{y} - y$. In the sum
# $z^{(2)}_1$, only the term $w^{(2)}_{11} a^{(1)}_1$ contains our weight, so the sum's local derivative is $a^{(1)}_1$:
#
# $$
# \begin{aligned}
# \frac{\partial \ell}{\partial w^{(2)}_{11}}
# &= \frac{\partial \ell}{\partial z^{(2)}_1} \, \frac{\partial z^{(2)}_1}{\partial w^{(2)}_{11}} \\
# &= (\hat{y} - y)\, a^{(1)}_1 \\
# &= -2 \cdot 0.5 = -1 .
# \end{aligned}
# $$
#
# In the same way, the gradient for $w^{(2)}_{12}$ is $-2 \cdot 0.8 = -1.6$. The bias is like a weight whose input is 1,
# so its gradient is $-2$. All three agree with the finite differences.
#
# ### A weight of the hidden layer
#
# The weight $w^{(1)}_{11}$ is further from the loss, but it also has only one path to it.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Draw the path from one weight to the loss
plots.network(
    [2, 2, 1],
    layers=[],
    nodes=names,
    edges={link: symbols[link] for link in [(1, 1, 1), (2, 1, 1)]},
    notes={
        (1, 1): r"$z^{(1)}_1 \to a^{(1)}_1$",
        (2, 1): r"$z^{(2)}_1 \to \ell$",
    },
    paths=[[(0, 1), (1, 1), (2, 1)]],
    flow="forward",
)
plots.show(
    "The one path from the first weight to the loss, through the first hidden "
    "unit and the output unit."
)

# %% [markdown] slides=[{"text": ["\\frac{\\partial \\ell}{\\partial w^{(1)}_{11}}", "Operation | Local"], "title": "The chain rule multiplies local derivatives along a path"}] tags=["slide"]
# The weight changes $z^{(1)}_1$, then $a^{(1)}_1$, then $z^{(2)}_1$, and then the loss. We write the local derivatives
# of these four operations from the loss backwards:
#
# $$
# \frac{\partial \ell}{\partial w^{(1)}_{11}}
# = \frac{\partial \ell}{\partial z^{(2)}_1}
# \frac{\partial z^{(2)}_1}{\partial a^{(1)}_1}
# \frac{\partial a^{(1)}_1}{\partial z^{(1)}_1}
# \frac{\partial z^{(1)}_1}{\partial w^{(1)}_{11}} .
# $$
#
# Each one comes from one line of the forward pass. The third is the sigmoid's derivative, from
# [chapter 2](02_hidden_layers.ipynb#Sigmoid,-tanh,-ReLU-and-ELU). With $a = \sigma(z)$, it is $\sigma'(z) = a(1 - a)$,
# which here is $0.5 \cdot 0.5$.
#
# | Operation | Local derivative | Value |
# | --- | --- | --- |
# | $z^{(2)}_1 \to \ell$ | $\hat{y} - y$ | $-2$ |
# | $a^{(1)}_1 \to z^{(2)}_1$ | $w^{(2)}_{11}$ | $3$ |
# | $z^{(1)}_1 \to a^{(1)}_1$ | $\sigma'(z^{(1)}_1)$ | $0.25$ |
# | $w^{(1)}_{11} \to z^{(1)}_1$ | $x_1$ | $2$ |
#
# The product is $-3$, as the finite differences found. Before you read on, write the four factors for $w^{(1)}_{22}$.
# Its unit has $\sigma' = 0.8 \cdot 0.2 = 0.16$. Here are all six parameters of the hidden layer:
#
# | For | Factors | Gradient |
# | --- | --- | --- |
# | $w^{(1)}_{11}$ | $-2,\ 3,\ 0.25,\ 2$ | $-3$ |
# | $w^{(1)}_{12}$ | $-2,\ 3,\ 0.25,\ {-1}$ | $1.5$ |
# | $b^{(1)}_1$ | $-2,\ 3,\ 0.25,\ 1$ | $-1.5$ |
# | $w^{(1)}_{21}$ | $-2,\ {-1},\ 0.16,\ 2$ | $0.64$ |
# | $w^{(1)}_{22}$ | $-2,\ {-1},\ 0.16,\ {-1}$ | $-0.32$ |
# | $b^{(1)}_2$ | $-2,\ {-1},\ 0.16,\ 1$ | $0.32$ |
#
# Much of this work is repeated. The three parameters of a unit share their first three factors, and every parameter of
# the network shares the first factor. Backpropagation computes each shared product only once.
#
# ## The backward pass
#
# To share the products, we must multiply in the right order. Here is the path of $w^{(1)}_{11}$ again. In the lower row
# we start at the loss with the number 1, and multiply by one local derivative at a time.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Going backwards lets the weights share their products"}] tags=["hide-input", "slide"]
# @title Draw the chain rule as a running product
fig, ax = plt.subplots(figsize=(6.4, 2.9))
ax.set(xlim=(-0.35, 4.35), ylim=(-0.8, 1.75))
ax.set_axis_off()
centred = {"ha": "center", "va": "center"}


def box(column, row, text, color):
    frame = {"boxstyle": "round,pad=0.35", "fc": "w", "ec": color, "lw": 1.5}
    return ax.text(column, row, text, fontsize=12, bbox=frame, **centred)


def arrow(tail, head, color, text="", lift=0.0, line="-"):
    style = {"arrowstyle": "-|>", "color": color, "linestyle": line}
    style |= {"patchA": tail.get_bbox_patch(), "patchB": head.get_bbox_patch()}
    start, end = tail.get_position(), head.get_position()
    ax.annotate("", end, start, arrowprops=style, zorder=5)
    column, row = np.add(start, end) / 2
    ax.text(column, row + lift, text, color=color, **centred)


chain = ["w^{(1)}_{11}", "z^{(1)}_1", "a^{(1)}_1", "z^{(2)}_1", r"\ell"]
local = [x[0], a1[0] * (1 - a1[0]), W[2][0, 0], y_hat[0] - y]
top = [box(i, 1, f"${text}$", plots.BLUE) for i, text in enumerate(chain)]
bottom = [box(i, 0, number(np.prod(local[i:])), plots.RED) for i in range(5)]
for i, value in enumerate(local):
    factor = number(value) if value > 0 else f"({number(value)})"
    arrow(top[i], top[i + 1], plots.BLUE, number(value), 0.17)
    arrow(bottom[i + 1], bottom[i], plots.RED, f"× {factor}", 0.17)
ax.text(2, 1.55, "local derivatives", color=plots.BLUE, **centred)
ax.text(2, -0.6, "gradient for the quantity above", color=plots.RED, **centred)
plots.show(
    "A path from a weight to the loss. Below it, a running product of the "
    "local derivatives moves from right to left."
)

# %% [markdown] slides=[{"text": ["All the parameters", "So the number", "It is called", "\\delta^{(l)}_j = \\frac{\\partial", "A hidden unit"], "title": "A unit's error is the gradient for its pre-activation"}] tags=["slide"]
# Each number in the lower row is the gradient for the quantity above it. Only the last multiplication is specific to
# our weight. The $-1.5$ can be reused for all three parameters of the first hidden unit, and the $-2$ for all nine
# parameters. If we started at the weight instead, every product would contain that weight's own input, so the unit's
# other weights could not reuse it. There are many weights and only one loss, and that is why backpropagation goes
# backwards.
#
# All the parameters of a unit affect the loss through its pre-activation $z$. So the number to keep is the gradient for
# $z$. It is called the **error** of the unit, and is written with the letter delta. Papers also call it the error term
# or the error signal:
#
# $$
# \delta^{(l)}_j = \frac{\partial \ell}{\partial z^{(l)}_j} .
# $$
#
# In the figure, $\delta^{(2)}_1 = -2$ and $\delta^{(1)}_1 = -1.5$. A negative error means that a larger $z$ would lower
# the loss. This answers our opening question. A hidden unit has no target, but its error tells it in which direction to
# change, and how much that change matters.
#
# From now on, the network may have any number of layers $L$, and any activation function $f$ that has a derivative. We
# write $a^{(0)}_k$ for the input $x_k$. Every layer then computes the following, except that the last layer has no $f$:
#
# $$
# \begin{aligned}
# z^{(l)}_j &= \sum_k w^{(l)}_{jk} a^{(l-1)}_k + b^{(l)}_j, \\
# a^{(l)}_j &= f\big(z^{(l)}_j\big) .
# \end{aligned}
# $$
#
# ### Errors of the output layer
#
# The predictions are $\hat{y}_j = z^{(L)}_j$. With several outputs, the loss is
# $\ell = \tfrac12 \sum_j (\hat{y}_j - y_j)^2$. Only one term of this sum contains $z^{(L)}_j$, so
#
# $$
# \delta^{(L)}_j = \hat{y}_j - y_j . \quad (1)
# $$
#
# Note the order: prediction minus target. The perceptron rule uses the opposite order, because it adds its update and
# gradient descent subtracts.
#
# ### Errors of a hidden layer
#
# In our example, a hidden unit had one path to the loss. In general, unit $k$ of layer $l$ is connected to every unit
# $j$ of the next layer. Suppose that we know the errors of those units, and want the error of unit $k$.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Draw the errors that reach one hidden unit
notes = {(1, j): rf"$\delta^{{(l+1)}}_{j}$" for j in (1, 2, 3)}
plots.network(
    [1, 3],
    layers=["unit $k$ of layer $l$", "layer $l + 1$"],
    notes=notes | {(0, 1): r"$\delta^{(l)}_k$"},
    edges={(1, j, 1): f"$w^{{(l+1)}}_{{{j}k}}$" for j in (1, 2, 3)},
    flow="backward",
    ax=plt.subplots(figsize=(5.2, 4.2))[1],
)
plots.show(
    "One unit receives the errors of three units in the next layer, each "
    "through the weight that connects them."
)

# %% [markdown] slides=[{"text": ["\\begin{aligned} \\delta^{(l)}_k =", "In words: a"], "title": "Errors go backwards through the weights"}] tags=["slide"]
# A small change in the activation of unit $k$ changes the pre-activation of every unit $j$, and each of those changes
# the loss. As before, the effects of small changes add up. This is the second part of the chain rule: **when there are
# several paths, add their products.** Here there is one path through each unit $j$:
#
# $$
# \begin{aligned}
# \frac{\partial \ell}{\partial a^{(l)}_k}
# &= \sum_j \frac{\partial \ell}{\partial z^{(l+1)}_j} \, \frac{\partial z^{(l+1)}_j}{\partial a^{(l)}_k} \\
# &= \sum_j \delta^{(l+1)}_j \, w^{(l+1)}_{jk} .
# \end{aligned}
# $$
#
# The first factor is the error of unit $j$, by definition. It already includes all the later layers. The second factor
# is the weight that multiplies $a^{(l)}_k$ in the sum of unit $j$. To go from the activation back to the
# pre-activation, we multiply by one more local derivative, $f'$:
#
# $$
# \begin{aligned}
# \delta^{(l)}_k = {} & \Big( \sum_j \delta^{(l+1)}_j w^{(l+1)}_{jk} \Big) \\
# & \cdot f'\big(z^{(l)}_k\big) . \qquad\qquad (2)
# \end{aligned}
# $$
#
# In words: **a unit's error is the weighted sum of the next layer's errors, times the activation's derivative.** For
# example, suppose that the three errors in the figure are 2, $-1$ and 1, and the three weights are 1, 3 and 5. The
# weighted sum is $2 - 3 + 5 = 4$. If $f'(z) = 0.25$, the error of unit $k$ is 1.
#
# Equation (1) gives the errors of the last layer. Equation (2) then gives the errors of the layer before it, and so on
# to layer 1. This computation is the **backward pass**.
#
# ### Gradients for the weights and biases
#
# A weight $w^{(l)}_{jk}$ appears in exactly one sum, $z^{(l)}_j$. By the chain rule, its gradient is the gradient for
# that sum, $\delta^{(l)}_j$, times the local derivative $\partial z^{(l)}_j / \partial w^{(l)}_{jk}$. The local
# derivative is the activation that the weight multiplies. For a bias it is 1. So
#
# $$
# \begin{aligned}
# \frac{\partial \ell}{\partial w^{(l)}_{jk}} &= \delta^{(l)}_j \, a^{(l-1)}_k, & (3) \\
# \frac{\partial \ell}{\partial b^{(l)}_j} &= \delta^{(l)}_j . & (4)
# \end{aligned}
# $$
#
# In words: **the gradient for a weight is its unit's error times the weight's input.** The backward pass gives the
# first factor, and the forward pass gives the second.
#
# The equations also show when a weight does not learn. Its gradient is zero if its input is zero, if $f'(z)$ is zero,
# or if all the outgoing weights of its unit are zero. A step function has $f'(z) = 0$ everywhere except at its jump,
# which is why [we cannot train with it](02_hidden_layers.ipynb#Why-the-step-function-gives-no-gradient).
#
# ## Backpropagation with numbers
#
# We return to the worked example, and apply equations (1) and (2). There is only one output, so each sum has one term:
#
# $$
# \begin{aligned}
# \delta^{(2)}_1 &= 1 - 3 = -2 \\
# \delta^{(1)}_1 &= (-2) \cdot 3 \cdot 0.25 = -1.5 \\
# \delta^{(1)}_2 &= (-2) \cdot (-1) \cdot 0.16 = 0.32 .
# \end{aligned}
# $$

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Draw the backward pass
delta2 = y_hat - y
delta1 = a1 * (1 - a1) * (W[2].T @ delta2)
errors = dict(zip(units, map(number, [*delta1, *delta2])))
notes = [rf"times $\sigma' = {a * (1 - a):g}$" for a in a1] + [r"$\hat{y} - y$"]
draw_example(
    nodes=errors,
    edges={link: text for link, text in weights.items() if link[0] == 2},
    notes=dict(zip(units, notes)),
    paths=[[(1, 1), (2, 1)], [(1, 2), (2, 1)]],
    flow="backward",
)
plots.show(
    "The backward pass. The output's error goes back through the last two "
    "weights to the hidden units."
)

# %% [markdown]
# The circles now show errors. The first hidden unit should be more active, and the second less active. The first has
# the larger effect, because its outgoing weight and its $\sigma'$ are both larger in size. For equation (3), we
# multiply the activation on the left of each connection by the error on its right.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "A weight's gradient is its input times its unit's error"}] tags=["hide-input", "slide"]
# @title Draw the gradient for each weight
outer = {1: np.outer(delta1, x), 2: np.outer(delta2, a1)}
products = {(l, j, k): number(outer[l][j - 1, k - 1]) for l, j, k in links}
notes = {unit: rf"$\delta$ = {errors[unit]}" for unit in units}
for j in (1, 2):
    notes[0, j] = f"$x$ = {activations[0, j]}"
    notes[1, j] += f",  $a$ = {activations[1, j]}"
draw_example(nodes=names, edges=products, notes=notes)
plots.show(
    "The gradient. Each connection shows the activation on its left times the "
    "error on its right."
)

# %% [markdown]
# The connections show the gradients for the six weights, and the three errors are the gradients for the biases. One
# forward pass and one backward pass have replaced 18 forward passes.
#
# Does an update lower the loss by about $\eta \sum_m g_m^2$, as we predicted? We try one, on copies of the parameters.

# %%
dW = {1: np.array([[-3, 1.5], [0.64, -0.32]]), 2: np.array([[-1, -1.6]])}
db = {1: np.array([-1.5, 0.32]), 2: np.array([-2.0])}

lr = 0.001
new_W = {l: W[l] - lr * dW[l] for l in (1, 2)}
new_b = {l: b[l] - lr * db[l] for l in (1, 2)}
new_y_hat = new_W[2] @ sigmoid(new_W[1] @ x + new_b[1]) + new_b[2]
new_loss = (new_y_hat[0] - y) ** 2 / 2

squares = sum((dW[l] ** 2).sum() + (db[l] ** 2).sum() for l in (1, 2))
print(f"predicted decrease in the loss: {lr * squares:.4f}")
print(f"actual decrease in the loss:    {example_loss() - new_loss:.4f}")

# %% [markdown]
# The two numbers are almost equal. You now know the whole algorithm.
#
# ### Lab: the forward and backward passes, step by step
#
# The lab goes through the worked example, one equation each time you press **Next**. It highlights the numbers that the
# equation uses. Blue numbers come from the forward pass, and red numbers from the backward pass. A red number beside a
# weight or a bias is its gradient. Try to compute each result before you see it.
#
# **Predict.** Go to the last step, where the gradient for $w^{(1)}_{11}$ is $-3$. Changing $x_1$ to $-4$ doubles the
# size of the input and makes the prediction worse. Will that gradient become larger in size? Which choices make it
# zero?

# %%
from mlpcourse import show_lab

show_lab("backprop")  # a still picture; add live=True to play the lab here

# %% [markdown]
# <details><summary>What the lab shows</summary>
#
# The gradient becomes much smaller in size: it is about 0.11. The output's error and the input are both larger in size.
# But the first unit now has $z = -6$, where the sigmoid is saturated. Its $\sigma'$ has fallen from 0.25 to about
# 0.0025.
#
# The gradient is a product, so one zero factor makes it zero. With $x_1 = 0$, the weight's input is zero. With
# $w^{(2)}_{11} = 0$, the unit's error is zero. That lasts for only one **Update**, because the gradient for
# $w^{(2)}_{11}$ itself is not zero. Finally, if you change only the target, to 1, the prediction is correct and all
# nine gradients are zero.
#
# </details>

# %% [markdown] slides=[{"text": ["\\begin{aligned} (1) \\;\\;"], "title": "The four equations of backpropagation, for a batch"}] tags=["slide"]
# ## Backpropagation in matrix form
#
# Python loops over single weights are slow. So we **vectorize** the equations: we write them as operations on whole
# arrays.
#
# ### One example
#
# Collect the errors of layer $l$ in a column vector $\boldsymbol{\delta}^{(l)}$. The forward pass sums $w_{jk} a_k$
# along a row of $W$, which is the product $W \mathbf{a}$. Equation (2) sums $w_{jk} \delta_j$ down a column of $W$. The
# columns of $W$ are the rows of its transpose, so this sum is $W^\top \boldsymbol{\delta}$. Each entry is then
# multiplied by its own $f'(z)$. That is an **elementwise product**, or Hadamard product, written $\odot$:
#
# $$
# \boldsymbol{\delta}^{(l)} = \big(W^{(l+1)\top} \boldsymbol{\delta}^{(l+1)}\big) \odot f'\big(\mathbf{z}^{(l)}\big) .
# $$
#
# Next, arrange the gradients for a layer's weights in a matrix with the same shape as $W^{(l)}$. By equation (3), the
# entry in row $j$ and column $k$ is $\delta_j a_k$. This matrix is a column times a row, which is called an **outer
# product**. For the first layer of our example,
#
# $$
# \begin{aligned}
# \frac{\partial \ell}{\partial W^{(1)}} &= \boldsymbol{\delta}^{(1)} \mathbf{a}^{(0)\top} \\
# &= \begin{pmatrix} -1.5 \\ 0.32 \end{pmatrix} \begin{pmatrix} 2 & -1 \end{pmatrix} \\
# &= \begin{pmatrix} -3 & 1.5 \\ 0.64 & -0.32 \end{pmatrix} .
# \end{aligned}
# $$
#
# ### The four equations for a batch
#
# A network must do well on many examples. So we minimize the mean loss $\mathcal{L} = \frac1B \sum_i \ell_i$ over a
# batch of $B$ examples. The derivative of a mean is the mean of the derivatives, so we need no new calculus.
#
# As in [chapter 2](02_hidden_layers.ipynb#The-forward-pass-in-matrix-form), each example is one row of a matrix. Row
# $i$ of $A^{(l)}$ holds the activations of example $i$, and $A^{(0)} = X$. The forward pass is
#
# $$
# \begin{aligned}
# Z^{(l)} &= A^{(l-1)} W^{(l)\top} + \mathbf{b}^{(l)}, \\
# A^{(l)} &= f\big(Z^{(l)}\big) .
# \end{aligned}
# $$
#
# In the same way, row $i$ of $\Delta^{(l)}$ (capital delta) holds the errors of example $i$, for its own loss $\ell_i$.
# Our columns have become rows, and $(W^\top \boldsymbol{\delta})^\top = \boldsymbol{\delta}^\top W$. So equation (2)
# multiplies each row by $W$, with no transpose. For all the rows together, that is $\Delta^{(l+1)} W^{(l+1)}$.
#
# For the weights, we take the mean of equation (3) over the examples:
#
# $$
# \begin{aligned}
# \frac{\partial \mathcal{L}}{\partial w^{(l)}_{jk}}
# &= \frac1B \sum_i \Delta^{(l)}_{ij} A^{(l-1)}_{ik} \\
# &= \frac1B \sum_i \big(\Delta^{(l)\top}\big)_{ji} A^{(l-1)}_{ik} .
# \end{aligned}
# $$
#
# The last sum is entry $(j, k)$ of the matrix product $\Delta^{(l)\top} A^{(l-1)}$, so one matrix product adds up all
# the examples. Write $\hat{Y} = Z^{(L)}$ for the predictions, $Y$ for the targets, and $\Delta_{i,:}$ for row $i$ of
# $\Delta$. These are the **four equations of backpropagation**, for any depth and any batch:
#
# $$
# \begin{aligned}
# (1) \;\; & \Delta^{(L)} = \hat{Y} - Y \\[6pt]
# (2) \;\; & \Delta^{(l)} = \big(\Delta^{(l+1)} W^{(l+1)}\big) \\
# & \qquad\quad {} \odot f'\big(Z^{(l)}\big) \\[6pt]
# (3) \;\; & \frac{\partial \mathcal{L}}{\partial W^{(l)}} = \frac1B \, \Delta^{(l)\top} A^{(l-1)} \\[6pt]
# (4) \;\; & \frac{\partial \mathcal{L}}{\partial \mathbf{b}^{(l)}} = \frac1B \sum_i \Delta^{(l)}_{i,:}
# \end{aligned}
# $$

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Draw both passes for three layers
fig, ax = plt.subplots(figsize=(7.0, 3.3))
ax.set(xlim=(-0.6, 6.4), ylim=(-0.45, 2.45))
ax.set_axis_off()
top = ["X", "Z^{(1)}", "A^{(1)}", "Z^{(2)}", "A^{(2)}", r"\hat{Y}"]
top = [box(1.15 * i, 2, f"${text}$", plots.BLUE) for i, text in enumerate(top)]
steps = ["$W^{(1)}$", "$f$", "$W^{(2)}$", "$f$", "$W^{(3)}$"]
for (tail, head), text in zip(pairwise(top), steps):
    arrow(tail, head, plots.BLUE, text, 0.2)
bottom = {}
for l in (1, 2, 3):
    bottom[l] = box(1.15 * (2 * l - 1), 0, rf"$\Delta^{{({l})}}$", plots.RED)
    text = rf"$\partial \mathcal{{L}} / \partial W^{{({l})}}$"
    middle = box(1.15 * (2 * l - 2), 1, text, plots.INK)
    arrow(top[2 * l - 2], middle, plots.BLUE)
    arrow(bottom[l], middle, plots.RED)
arrow(top[-1], bottom[3], plots.RED)
ax.text(5.83, 1, r"$-\,Y$", color=plots.RED, va="center")
for l in (1, 2):
    text = f"$W^{{({l + 1})}}$, then $f'$"
    arrow(bottom[l + 1], bottom[l], plots.RED, text, -0.2)
    arrow(top[2 * l - 1], bottom[l], plots.GREY, line=":")
plots.show(
    "Three layers. Activations go right along the top, errors go left along "
    "the bottom, and the gradients are computed between them."
)

# %% [markdown]
# The figure shows both passes for three layers. Activations go to the right, errors go to the left, and each gradient
# uses one of each. The arrows that point down show that the backward pass needs every $A$ and every hidden $Z$. The
# forward pass must store them, so training needs more memory than predicting.
#
# If you forget where a transpose goes, check the shapes. A gradient has the same shape as its parameter, and when all
# the sizes differ, only one arrangement fits. Here $d_l$ is the number of units in layer $l$.
#
# | Equation | Factors | Result |
# | --- | --- | --- |
# | (2) | $(B \times d_{l+1})$ $(d_{l+1} \times d_l)$ | $B \times d_l$ |
# | (3) | $(d_l \times B)$ $(B \times d_{l-1})$ | $d_l \times d_{l-1}$ |
#
# Almost all the arithmetic is in the matrix products. For each layer, the forward pass has one product, and the
# backward pass has at most two of the same size. So the whole gradient costs about three forward passes, **for any
# number of parameters**.
#
# ## Backpropagation in NumPy
#
# In NumPy, `@` is the matrix product and `*` is $\odot$. Every dictionary has the layer number as its key, so
# `for l in W` goes through the layers. `dW[l]` is the gradient for `W[l]`. We test the code first on the worked
# example, as a batch of one.


# %% slides=[{"lines": ["def forward(W, b,", "return dW, db"], "title": "Each equation is one line of NumPy"}] tags=["slide"]
def forward(W, b, X, f):
    L, Z, A = len(W), {}, {0: X}
    for l in range(1, L + 1):
        Z[l] = A[l - 1] @ W[l].T + b[l]
        A[l] = f(Z[l]) if l < L else Z[l]  # the last layer has no f
    return Z, A


def backward(W, Z, A, Y, f_prime):
    L, B = len(W), len(Y)
    Delta = {L: A[L] - Y}  # (1)
    for l in range(L - 1, 0, -1):
        Delta[l] = (Delta[l + 1] @ W[l + 1]) * f_prime(Z[l])  # (2)
    dW = {l: Delta[l].T @ A[l - 1] / B for l in W}  # (3)
    db = {l: Delta[l].sum(axis=0) / B for l in W}  # (4)
    return dW, db


def sigmoid_prime(z):
    return sigmoid(z) * (1 - sigmoid(z))


Z, A = forward(W, b, np.array([x]), sigmoid)
dW, db = backward(W, Z, A, np.array([[y]]), sigmoid_prime)
for l in W:
    print(f"W[{l}]:", dW[l].round(4).tolist())
    print(f"b[{l}]:", db[l].round(4).tolist())

# %% [markdown]
# These are the same nine numbers. In `backward`, only line (1) depends on the loss function, and only line (2) depends
# on the activation function.
#
# ## Gradient checking
#
# That was a weak test. With one example, a sum equals a mean, and with one output, the sum in equation (2) has one
# term. A **gradient check** compares the analytic gradient with the numerical one. A good check uses several layers,
# several examples, several outputs, and sizes that all differ.
#
# For this we need larger networks. Choosing the initial values of the parameters is called **initialization**. We set
# the biases to zero, and draw the weights from a normal distribution, so that they average 0 and have a typical size of
# `scale`. (Exercise 3.5 shows why they must be random.) The hidden units now use tanh.


# %%
def init_network(sizes, seed, scale=1.0):
    rng = np.random.default_rng(seed)
    W, b = {}, {}
    for l in range(1, len(sizes)):
        W[l] = scale * rng.normal(size=(sizes[l], sizes[l - 1]))
        b[l] = np.zeros(sizes[l])
    return W, b


def tanh_prime(z):
    return 1 - np.tanh(z) ** 2


def predict(W, b, X, f=np.tanh):
    _, A = forward(W, b, X, f)
    return A[len(W)]


def squared_loss(Y_hat, Y):
    return ((Y_hat - Y) ** 2).sum() / (2 * len(Y))


# %% [markdown]
# Gradients can be very large or very small, so we measure the **relative error**: the largest absolute difference,
# divided by the largest absolute entry. (It is not related to a unit's error $\delta$.) We compute it for each array
# separately and keep the worst, so that a large gradient in one layer cannot hide a mistake in another.


# %%
def relative_error(result, reference):
    return abs(result - reference).max() / abs(reference).max()


def gradient_check(W, b, X, Y, f_prime=tanh_prime, h=1e-5):
    def compute_loss():
        return squared_loss(predict(W, b, X), Y)

    Z, A = forward(W, b, X, np.tanh)
    dW, db = backward(W, Z, A, Y, f_prime)
    errors = []
    for l in W:
        for parameter, analytic in [(W[l], dW[l]), (b[l], db[l])]:
            numerical = finite_differences(compute_loss, parameter, h)
            errors.append(relative_error(analytic, numerical))
    return max(errors)


def random_problem(sizes, n, seed):
    W, b = init_network(sizes, seed)
    rng = np.random.default_rng([seed, n])
    b = {l: rng.normal(size=sizes[l]) for l in b}  # zeros could hide a bug
    X, Y = rng.normal(size=(n, sizes[0])), rng.normal(size=(n, sizes[-1]))
    return W, b, X, Y


problems = [random_problem([4, 5, 6, 7, 3], 8, seed) for seed in range(10)]
worst_error = max(gradient_check(*problem) for problem in problems)
print(f"largest relative error in ten networks ≈ {worst_error:.1e}")

# %% [markdown]
# A relative error below $10^{-7}$ is good evidence that the code is correct. An error above $10^{-2}$ usually means a
# bug. Run this check whenever you write a backward pass yourself, because a network with a wrong gradient
# [can still appear to learn](#Going-deeper:-A-wrong-gradient-can-still-lower-the-loss).

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("relative error against finite differences", worst_error, 0, 1e-7)

# %% [markdown]
# ### Going deeper: The step size of finite differences
#
# The small error that remains comes from the finite differences. We can see this by changing $h$, and by changing the
# precision of the numbers. NumPy's default type, `float64`, has about 16 decimal digits. The type `float32` has about
# seven.
#
# **Predict.** A derivative is the limit as $h$ goes to zero. Does a smaller $h$ always give a smaller error?

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the relative error against h
h_values = 10.0 ** np.arange(-13, 0)


def errors_with(dtype, h_values):
    W, b, X, Y = problems[0]
    W, b = ({l: part[l].astype(dtype) for l in part} for part in (W, b))
    X, Y = X.astype(dtype), Y.astype(dtype)
    return np.array([gradient_check(W, b, X, Y, h=h) for h in h_values])


errors_64 = errors_with(np.float64, h_values)
errors_32 = errors_with(np.float32, h_values[-5:])
fig, ax = plt.subplots(figsize=(5.6, 3.2))
ax.loglog(h_values, errors_64, "o-", label="float64")
ax.loglog(h_values[-5:], errors_32, "^--", label="float32")
ax.set(xlabel="step size $h$", ylabel="relative error")
ax.legend(loc="lower left")
plots.show(
    "The relative error against h, on logarithmic axes, has the shape of a V. "
    "For float32 the bottom of the V is much higher than for float64."
)

# %% [markdown]
# No. When $h$ is large, we measure the average rate of change from $\theta_m - h$ to $\theta_m + h$. This differs from
# the derivative in the middle by an amount proportional to $h^2$. When $h$ is tiny, we subtract two almost equal
# losses, and most of what remains is rounding error. Dividing by $h$ makes that error grow as $1/h$.
#
# Our default, $h = 10^{-5}$, is near the best value for `float64`. With `float32`, no value of $h$ gives an error as
# small as $10^{-7}$, so always check gradients in `float64`.
#
# ### Going deeper: Checking against PyTorch
#
# Backpropagation has no $h$, and makes no approximation. PyTorch also computes exact gradients, so it should agree with
# our code except for rounding. The [next chapter](04_autograd.ipynb) explains how it works. For now, read
# `loss.backward()` as "compute the gradient", and `.grad` as the place where it is stored.

# %%
import torch

torch_errors = []
for W, b, X, Y in problems:
    Z, A = forward(W, b, X, np.tanh)
    dW, db = backward(W, Z, A, Y, tanh_prime)

    torch_W = {l: torch.tensor(W[l], requires_grad=True) for l in W}
    torch_b = {l: torch.tensor(b[l], requires_grad=True) for l in b}
    Y_hat = predict(torch_W, torch_b, torch.tensor(X), torch.tanh)
    loss = squared_loss(Y_hat, torch.tensor(Y))
    loss.backward()

    for l in W:
        torch_errors.append(relative_error(dW[l], torch_W[l].grad.numpy()))
        torch_errors.append(relative_error(db[l], torch_b[l].grad.numpy()))
print(f"largest relative error against PyTorch ≈ {max(torch_errors):.1e}")

# %% [markdown]
# The error is much smaller than it was with finite differences. It is close to the precision of `float64`.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("best h for float64", h_values[errors_64.argmin()], 0.9e-6, 1.1e-4)
    claim("error at the two extremes of h", errors_64[[0, -1]], low=1e-4)
    claim(
        "growth for 10 times a large h", errors_64[-2] / errors_64[-3], 80, 120
    )
    claim(
        "growth for 1/10,000 of a tiny h", errors_64[0] / errors_64[4], 1e3, 1e5
    )
    claim("smallest error with float32", errors_32.min(), low=1e-6)
    claim("relative error against PyTorch", torch_errors, 0, 1e-12)

# %% [markdown]
# ### Going deeper: The cost of backpropagation
#
# We counted about three forward passes for backpropagation, and two forward passes *for each parameter* for finite
# differences. The next cell times both methods on networks of increasing width. It divides each time by the time of one
# forward pass of the same network.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Time both methods, and plot the result
from time import process_time


def seconds(function, problem):
    """The processor time of one call, averaged over at least 0.1 s."""
    start, calls = process_time(), 0
    while process_time() - start < 0.1:
        function(*problem)
        calls += 1
    return (process_time() - start) / calls


def forward_only(W, b, X, Y):
    return squared_loss(predict(W, b, X), Y)


def by_backpropagation(W, b, X, Y):
    backward(W, *forward(W, b, X, np.tanh), Y, tanh_prime)


def by_finite_differences(W, b, X, Y):
    for array in [*W.values(), *b.values()]:
        finite_differences(lambda: forward_only(W, b, X, Y), array)


counts, backprop_cost, numerical_cost = [], [], []
for width in (2, 4, 8, 16, 32, 64):
    problem = random_problem([10, width, width, 1], 32, seed=0)
    one_pass = seconds(forward_only, problem)
    counts.append(sum(a.size for part in problem[:2] for a in part.values()))
    backprop_cost.append(seconds(by_backpropagation, problem) / one_pass)
    numerical_cost.append(seconds(by_finite_differences, problem) / one_pass)

print(f"Cost in forward passes, with {counts[-1]:,} parameters")
print(f"backpropagation    ≈ {backprop_cost[-1]:.1f}")
print(f"finite differences ≈ {numerical_cost[-1]:.0f}")

fig, ax = plt.subplots(figsize=(5.6, 3.2))
ax.loglog(counts, backprop_cost, "o-", label="backpropagation")
ax.loglog(counts, numerical_cost, "^-", label="finite differences")
style = {"color": plots.INK, "lw": 1.2, "label": "2 × number of parameters"}
ax.loglog(counts, 2 * np.array(counts), ":", **style)
ax.set(xlabel="number of parameters", ylim=(1, None))
ax.set_ylabel("time for one gradient,\nin forward passes")
ax.legend(reverse=True)
plots.show(
    "The cost of finite differences rises in proportion to the number of "
    "parameters. The cost of backpropagation stays constant."
)

# %% [markdown]
# The cost of finite differences grows in proportion to the number of parameters, and the cost of backpropagation stays
# at a few forward passes. So we use finite differences for testing, and backpropagation for training.
#
# ## Training a network
#
# One training step has three parts: the forward pass, the backward pass and the update. No weight changes until the
# backward pass has finished, because equation (2) needs the weights that made the prediction.
#
# ### Learning XOR
#
# Our first task is XOR, with a 2-2-1 network. Every step uses all four examples.


# %%
def train_step(W, b, X, Y, f, f_prime, lr):
    """Update W and b in place, and return the loss before the update."""
    Z, A = forward(W, b, X, f)
    dW, db = backward(W, Z, A, Y, f_prime)
    for l in W:
        W[l] -= lr * dW[l]
        b[l] -= lr * db[l]
    return squared_loss(A[len(W)], Y)


def train(W, b, X, Y, updates=2000, lr=0.2, f_prime=tanh_prime):
    losses = []
    for _ in range(updates):
        losses.append(train_step(W, b, X, Y, np.tanh, f_prime, lr))
    return losses


X_xor = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
Y_xor = np.array([[0.0], [1.0], [1.0], [0.0]])  # a column, like the predictions

W, b = init_network([2, 2, 1], seed=0)
train(W, b, X_xor, Y_xor)
for inputs, output in zip(X_xor, predict(W, b, X_xor)):
    print(f"input {inputs}: prediction ≈ {output[0]:.3f}")


# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Gradient descent finds a representation that solves XOR"}] tags=["hide-input", "slide"]
# @title Plot the decision boundary and the hidden activations
def draw_boundary(W, b, ax):
    plots.boundary(lambda X: predict(W, b, X) - 0.5, X_xor, Y_xor, ax=ax)
    ax.set(xticks=[0, 1], yticks=[0, 1])


fig, (left, right) = plt.subplots(1, 2, figsize=(6.6, 3.1))
draw_boundary(W, b, left)
left.set_title("Input space")
hidden = forward(W, b, X_xor, np.tanh)[1][1]
plots.points(hidden, Y_xor, ax=right)
ends = np.array([-1.2, 1.2])
line = (0.5 - b[2][0] - W[2][0, 0] * ends) / W[2][0, 1]
right.plot(ends, line, color=plots.INK, lw=0.9)
right.set(title="Hidden representation", xlim=ends, ylim=ends)
right.set(xlabel="$a^{(1)}_1$", ylabel="$a^{(1)}_2$")
plots.show(
    "Left: the learned regions separate the classes of XOR. Right: in the "
    "hidden representation, one straight line separates them."
)

# %% [markdown]
# The network has learned XOR. The left panel shows where its output is above 0.5. The right panel plots the hidden
# activations of the four examples. The two triangles are almost at the same point, and a straight line separates the
# classes. In [chapter 2](02_hidden_layers.ipynb#Solving-XOR-with-a-hidden-layer) we designed such a representation by
# hand. Here gradient descent found it.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("residuals on XOR", predict(W, b, X_xor) - Y_xor, -0.01, 0.01)
    claim("distance between the triangles", abs(hidden[1] - hidden[2]), 0, 0.1)

# %% [markdown]
# ### Fitting a curve
#
# The same code also does regression. We give a 1-16-1 network 40 points on a sine curve.

# %%
X_curve = np.linspace(-3, 3, 40).reshape(40, 1)
Y_curve = np.sin(1.5 * X_curve)

W, b = init_network([1, 16, 1], seed=0)
fits = {0: predict(W, b, X_curve)}
for update in range(1, 2001):
    loss = train_step(W, b, X_curve, Y_curve, np.tanh, tanh_prime, lr=0.05)
    if update in (20, 2000):
        fits[update] = predict(W, b, X_curve)
        print(f"update {update:4}: loss ≈ {loss:.4f}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the predictions at three times
fig, panels = plt.subplots(1, 3, figsize=(7.2, 2.5), sharey=True)
for ax, (update, fitted) in zip(panels, fits.items()):
    ax.plot(X_curve, Y_curve, ".", color=plots.GREY, ms=4, label="targets")
    ax.plot(X_curve, fitted, color=plots.BLUE, label="network")
    ax.set(title=f"after {update:,} updates", xlabel="$x$")
panels[0].set_ylabel("$y$")
panels[2].legend(loc="upper center", ncols=1)
plots.show(
    "A network's predictions and a sine curve. They are unrelated at first, "
    "roughly similar after 20 updates, and close after 2,000."
)

# %% [markdown]
# The initial network computes a random function. After 20 updates it has the rough shape of the curve, and after 2,000
# it is close to all the points.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    curve_losses = [squared_loss(each, Y_curve) for each in fits.values()]
    claim("the fit improves", np.diff(curve_losses) < 0)
    claim("loss after 20 updates", curve_losses[1], 0.02, 0.15)
    claim("final loss on the curve", curve_losses[2], 0, 0.005)
    claim("final residuals", fits[2000] - Y_curve, -0.2, 0.2)

# %% [markdown]
# ## Handwritten digits with mini-batch SGD
#
# **MNIST** is a dataset of handwritten digits. Each image has 28 × 28 pixels, with values from 0 (paper) to 1 (ink). We
# use the 784 pixels as the features. The network learns from a training set of 50,000 images. We measure its accuracy
# on a validation set of 10,000 other images, because we want to know how it does on new examples. For now, think of it
# as chapter 1's test set. [Chapter 6](06_training_in_pytorch.ipynb#Training,-validation-and-test-sets) explains the
# difference.
#
# A label such as 7 is a poor target for the squared loss, because a prediction of 6 is not more correct than a
# prediction of 1. So we give the network ten outputs, one for each digit. The target is a **one-hot** vector, which has
# 1 at the position of the label and 0 everywhere else. The predicted digit is the position of the largest output.

# %%
from mlpcourse import mnist

digits = mnist()
X_train, labels_train = digits.train.x.numpy(), digits.train.y.numpy()
X_valid, labels_valid = digits.valid.x.numpy(), digits.valid.y.numpy()
Y_train = np.eye(10)[labels_train]  # row k of the identity matrix, for label k

print("shapes:", X_train.shape, Y_train.shape)
print("first label:", labels_train[0], " one-hot:", Y_train[0])

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Show ten training images with their labels
plots.images(X_train[:10], titles=labels_train[:10])
plots.show("Ten handwritten digits, each with its label above it.")

# %% [markdown] slides=[{"text": ["The gradient is", "So we compute", "This method is"], "title": "SGD estimates the gradient from a mini-batch"}, {"text": ["MNIST is a", "Our network is", "Predict."]}] tags=["slide"]
# ### Stochastic gradient descent
#
# So far, every update has used all the examples. This is **full-batch** gradient descent. With 50,000 images, it would
# do a lot of work for each small step.
#
# The gradient is a mean over the examples, and we can estimate a mean from a random sample. So we compute each update
# from a small random group of examples, called a **mini-batch**, or just a batch. The number of examples in it is the
# **batch size**. The estimate has some random error, or noise, but on average it equals the full gradient. This method
# is **stochastic gradient descent**, or **SGD**. ("Stochastic" means random.)
#
# In each epoch we shuffle the training set, cut it into mini-batches, and make one update for each. With a batch size
# of 50, one epoch makes 1,000 updates, for about the same arithmetic as one full-batch update.
#
# Our network is 784-100-10, with ReLU hidden units. Each hidden unit adds up 784 inputs, so we use small initial
# weights to keep the sums small. [Chapter 11](11_initialization.ipynb) explains how to choose their size.
#
# **Predict.** Random guessing gives an accuracy of 10%. What accuracy do you expect after one epoch?


# %% slides=[{"show": ["output"], "text": ["After one epoch", "All 79,510 parameters"], "title": "One epoch already classifies most digits correctly"}] tags=["slide"]
def relu(z):
    return np.maximum(z, 0)


def relu_prime(z):
    return z > 0  # 1 or 0; at the corner z = 0, the usual choice is 0


def train_epoch(W, b, X, Y, batch_size, lr, rng):
    order = rng.permutation(len(X))  # a new random order in every epoch
    losses = []
    for start in range(0, len(X), batch_size):
        batch = order[start : start + batch_size]
        loss = train_step(W, b, X[batch], Y[batch], relu, relu_prime, lr)
        losses.append(loss)
    return np.mean(losses)  # our batches all have the same size


def accuracy(W, b, X, labels):
    return np.mean(predict(W, b, X, relu).argmax(axis=1) == labels)


W, b = init_network([784, 100, 10], seed=0, scale=0.03)
rng = np.random.default_rng(0)
history = []
for epoch in range(1, 6):
    loss = train_epoch(W, b, X_train, Y_train, batch_size=50, lr=0.2, rng=rng)
    acc = accuracy(W, b, X_valid, labels_valid)
    history.append((loss, acc))
    print(f"epoch {epoch}: loss ≈ {loss:.4f}, validation accuracy ≈ {acc:.2%}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Show the first 20 predictions and the first ten mistakes
predicted = predict(W, b, X_valid, relu).argmax(axis=1)
shown = np.r_[:20, np.flatnonzero(predicted != labels_valid)[:10]]
ax = plots.images(X_valid[shown], titles=predicted[shown])
for text, digit, label in zip(ax.texts, predicted[shown], labels_valid[shown]):
    text.set_fontsize(10.5)
    if digit != label:
        text.set(text=f"{digit} ({label})", color=plots.RED, weight="bold")
plots.show(
    "Two rows of validation images with the predicted digit above each, and a "
    "third row of images that the network classifies wrongly."
)

# %% [markdown]
# After one epoch the network already classifies most new images correctly, and it improves with more epochs. The first
# two rows of the figure show its predictions for the first 20 validation images. The last row shows its first ten
# mistakes, with the correct label in parentheses.
#
# All 79,510 parameters were learned by the same `backward` function that we tested on nine. Larger networks are trained
# in the same way: take a mini-batch, run the forward and backward passes, and update. In [chapter 7](07_mnist.ipynb) we
# return to MNIST with PyTorch and a better loss function.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    epoch_losses, accuracies = np.transpose(history)
    claim("accuracy after one epoch", accuracies[0], 0.94, 0.96)
    claim("accuracy after five epochs", accuracies[-1], 0.962, 0.976)
    claim("the loss falls in every epoch", np.diff(epoch_losses) < 0)
    claim("parameters", sum(W[l].size + b[l].size for l in W) == 79_510)

# %% [markdown]
# ### Going deeper: The effect of the hidden layer and of mini-batches
#
# How much of this result comes from the hidden layer, and how much from the mini-batches? We remove each in turn, train
# for one epoch, and repeat with five seeds. The network without a hidden layer uses a smaller learning rate, because it
# diverges with ours.

# %%
from mlpcourse import mean_interval


def after_one_epoch(name, sizes, batch_size, lr):
    scores = []
    for seed in range(5):
        W, b = init_network(sizes, seed, scale=0.03)
        rng = np.random.default_rng(seed)
        train_epoch(W, b, X_train, Y_train, batch_size, lr, rng)
        scores.append(accuracy(W, b, X_valid, labels_valid))
    mean, low, high = mean_interval(scores)
    print(f"{name:16} ≈ {mean:.1%} (95% CI ≈ {low:.1%} to ≈ {high:.1%})")
    return np.array(scores)


ours = after_one_epoch("our network", [784, 100, 10], 50, lr=0.2)
linear = after_one_epoch("no hidden layer", [784, 10], 50, lr=0.01)
full_batch = after_one_epoch("full batch", [784, 100, 10], 50_000, lr=0.2)

# %% [markdown]
# Both matter. Without a hidden layer the model is linear, and it makes more than twice as many mistakes. The full-batch
# run has processed the same 50,000 images, but it has made only one update, so it has learned very little.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim(
        "ratio of mistakes without a hidden layer",
        (1 - linear) / (1 - ours),
        low=2,
    )
    claim("accuracy without a hidden layer", linear, 0.82, 0.88)
    claim("mean full-batch accuracy", full_batch.mean(), 0.1, 0.35)
    # Gradient descent on a quadratic diverges if lr times a curvature exceeds 2.
    mean_image = X_train.mean(axis=0)
    claim(
        "lr times the linear model's curvature",
        0.2 * mean_image @ mean_image,
        low=2,
    )

# %% [markdown] slides=[{"text": ["To see what", "\\hat{y} = w_2", "We use four", "Predict."]}] tags=["slide"]
# ## Local minima and saddle points
#
# Does gradient descent always find the best parameters? The loss surface of the linear model, at the start of this
# chapter, had the shape of a bowl. Such a function is **convex**: a straight line between any two points of its graph
# never goes below the graph. On a convex surface, any point where the gradient is zero has the lowest possible loss.
#
# With a hidden layer, the loss is usually **non-convex**. To see what can happen, we take a 1-1-1 network and fix its
# biases at 1 and 0. Only two parameters remain:
#
# $$
# \hat{y} = w_2 \tanh(w_1 x + 1) .
# $$
#
# We use four examples, and run gradient descent from two initial points that differ by only 0.001.
#
# **Predict.** Will the two runs end at the same point?

# %%
X_tiny = np.array([[-3.0], [-1.0], [1.0], [3.0]])
Y_tiny = np.array([[-3.0], [1.0], [0.0], [2.0]])


def loss_and_gradient(point):
    W = {1: np.array([[point[0]]]), 2: np.array([[point[1]]])}
    b = {1: np.ones(1), 2: np.zeros(1)}
    Z, A = forward(W, b, X_tiny, np.tanh)
    dW, _ = backward(W, Z, A, Y_tiny, tanh_prime)
    return squared_loss(A[2], Y_tiny), np.array([dW[1].item(), dW[2].item()])


def descent_path(initial_point, lr=0.05, updates=1000):
    path = [np.array(initial_point)]
    for _ in range(updates):
        _, gradient = loss_and_gradient(path[-1])
        path.append(path[-1] - lr * gradient)
    return np.array(path)


path_a = descent_path([-1.0, 2.1])
path_b = descent_path([-1.001, 2.1])

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the loss surface and the two paths
fig, ax = plt.subplots(figsize=(6.0, 5.0))
fine = plane(np.linspace(-2.6, 2.6, 110), np.linspace(-2.6, 2.6, 110))
outputs = fine[..., 1:] * np.tanh(fine[..., :1] * X_tiny.T + 1)
surface = ((outputs - Y_tiny.T) ** 2).mean(axis=-1) / 2
levels = [0.6, 0.75, 0.9, 1.12, 1.25, 1.5, 1.75, 2.5, 4, 6, 9]
shades = plt.get_cmap("Greys")(np.linspace(0, 0.55, len(levels) - 1))
filled = ax.contourf(*fine.T, surface.T, levels, colors=shades)
fig.colorbar(filled, label="mean loss", ticks=levels, format="%g", shrink=0.85)
coarse = plane(np.linspace(-2.3, 2.3, 8), np.linspace(-2.3, 2.3, 8))
gradients = np.apply_along_axis(lambda p: loss_and_gradient(p)[1], 2, coarse)
draw_downhill(ax, coarse, gradients)
ax.plot(*path_a.T, "-", color=plots.BLUE, lw=2.4, label="run A")
ax.plot(*path_b.T, "--", color=plots.RED, lw=2.4, label="run B")
for name, point, marker, offset in [
    ("start", path_a[0], "o", (10, 6)),
    ("global minimum", path_a[-1], "*", (12, 0)),
    ("local minimum", path_b[-1], "s", (-40, -20)),
    ("saddle point", (0, 0), "X", (12, -10)),
]:
    ax.plot(*point, marker, color=plots.INK, ms=13 if marker == "*" else 8)
    frame = {"boxstyle": "round,pad=0.2", "fc": "w", "ec": "none"}
    ax.annotate(name, point, offset, textcoords="offset points", bbox=frame)
ax.set(xlabel="hidden weight $w_1$", ylabel="output weight $w_2$", aspect=1)
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
plots.show(
    "A loss surface with two minima and a saddle point between them. Two "
    "paths start close together, approach the saddle point, and then turn "
    "towards different minima."
)

# %% [markdown]
# Lighter regions have a lower loss, and the arrows again show the direction of $-\mathbf{g}$. The two runs move
# together towards the centre, and then turn in opposite directions. (We chose the initial points to show this.) The
# figure marks three **critical points**, where the gradient is zero:
#
# - At a **local minimum**, no nearby point has a lower loss. Run B ends at one.
# - A **global minimum** is a local minimum with the lowest loss of the whole surface. Run A ends there.
# - At a **saddle point**, the loss rises in some directions and falls in others, like the surface of a horse's saddle.
#
# We can test these descriptions. At each point, we compute the norm (length) of the gradient. We then take a small step
# in each of 360 directions, and count how many of the steps lower the loss.

# %%
angles = np.radians(np.arange(360))
small_steps = 0.01 * np.column_stack([np.cos(angles), np.sin(angles)])


def examine(name, point):
    loss, gradient = loss_and_gradient(point)
    norm = np.linalg.norm(gradient)
    lower = sum(loss_and_gradient(point + s)[0] < loss for s in small_steps)
    print(f"{name}: loss ≈ {loss:.3f}, gradient norm ≈ {norm:.5f}")
    print(f"    directions that lower the loss ≈ {lower}")
    return loss, norm, lower


end_a = examine("end of run A", path_a[-1])
end_b = examine("end of run B", path_b[-1])
centre = examine("centre (0, 0)", np.zeros(2))

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "No: after a saddle point, they end in different minima"}] tags=["hide-input", "slide"]
# @title Plot the loss around the saddle point and along both runs
fig, (left, right) = plt.subplots(1, 2, figsize=(7.0, 2.9))
distances = np.linspace(-0.4, 0.4, 41)
for sign, line, color, label in [
    (-1, "-", plots.PURPLE, "along $w_2 = -w_1$"),
    (1, "--", plots.GREEN, "along $w_2 = w_1$"),
]:
    values = [loss_and_gradient([t, sign * t])[0] for t in distances]
    left.plot(distances, values, line, color=color, label=label)
left.plot(0, centre[0], "X", color=plots.INK, ms=8)
left.set(title="Through the saddle point", xlabel="$w_1$", ylabel="mean loss")
left.legend(loc="upper center")
losses_a, losses_b = (
    np.array([loss_and_gradient(point)[0] for point in path[:150]])
    for path in (path_a, path_b)
)
right.plot(losses_a, color=plots.BLUE, label="run A")
right.plot(losses_b, "--", color=plots.RED, label="run B")
right.set(title="During training", xlabel="update", ylim=(0, 4))
right.legend()
plots.show(
    "Left: through the saddle point, the loss curves up along one line and "
    "down along another. Right: both loss curves are flat for a while, and "
    "then fall to different values."
)

# %% [markdown]
# The gradient is zero at all three points. At the ends of the two runs, no direction lowers the loss, so both are
# minima. Run B has the higher loss, and more updates cannot improve it. We also searched over both weights (the code is
# not shown), and found no lower loss than that of run A. At the centre, some directions lower the loss and the others
# raise it, as the left panel shows.
#
# Near the saddle point the gradient is small, so the updates are small. In the right panel, the loss stays almost
# constant for a while and then falls again. Such a flat part is called a **plateau**. So a loss that has stopped
# falling does not prove that training has reached a minimum.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("gradient norms", [end_a[1], end_b[1], centre[1]], 0, 1e-5)
    claim("directions down from the minima", [end_a[2], end_b[2]], 0, 0)
    claim("directions down from the saddle point", centre[2], 90, 270)
    claim("extra loss at the local minimum", end_b[0] - end_a[0], low=0.3)
    # For each w1, the best w2 has a closed form. Beyond 30, tanh is constant.
    features = np.tanh(np.linspace(-30, 30, 60_001)[:, None] * X_tiny.T + 1)
    best_w2 = features @ Y_tiny / (features**2).sum(axis=1, keepdims=True)
    lowest = ((best_w2 * features - Y_tiny.T) ** 2).mean(axis=1).min() / 2
    claim(
        "run A against the lowest loss anywhere", end_a[0] - lowest, -1e-5, 1e-9
    )
    for run in (losses_a, losses_b):
        claim(
            "updates on the plateau",
            np.sum(abs(run - centre[0]) < 0.05),
            low=15,
        )
    along = [
        loss_and_gradient([t, s * t])[0] for s in (-1, 1) for t in (-0.2, 0.2)
    ]
    claim(
        "up along one line, down along the other",
        np.sign(along - centre[0]) == [1, 1, -1, -1],
    )

# %% [markdown] slides=[{"text": ["Predict."]}] tags=["slide"]
# ### When training fails on XOR
#
# So the result of training can depend on the initialization. Earlier we trained on XOR with only one seed.
#
# **Predict.** A 2-2-1 network can represent XOR, and our gradient is exact. With how many of ten seeds will it learn
# XOR?

# %%
networks = [init_network([2, 2, 1], seed) for seed in range(10)]
curves = np.array([train(W, b, X_xor, Y_xor) for W, b in networks])

print(f"failed runs ≈ {np.sum(curves[:, -1] > 0.01)} of 10")

W, b = networks[curves[:, -1].argmax()]  # the run with the highest final loss
for target, output in zip(Y_xor, predict(W, b, X_xor)):
    print(f"worst run: target {target[0]:.0f}, prediction ≈ {output[0]:.2f}")

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Most seeds learn XOR, but some stay on a plateau"}] tags=["hide-input", "slide"]
# @title Plot the ten loss curves
fig, ax = plt.subplots(figsize=(5.6, 3.1))
for curve in curves:
    failed = curve[-1] > 0.01
    color = plots.RED if failed else plots.BLUE
    ax.plot(curve, "--" if failed else "-", color=color, lw=1.3)
ax.text(2000, 0.1, "failed runs", color=plots.RED, ha="right")
ax.set(xlabel="update", ylabel="mean loss", yscale="log", ylim=(1e-5, 3))
plots.show(
    "Ten loss curves on XOR. Most fall towards zero, but some stay on a "
    "plateau."
)

# %% [markdown]
# Most runs succeed, but the dashed curves, which overlap, stay on a plateau at a loss near $1/16$. The worst run
# predicts two examples correctly, and predicts about 0.5 for the other two. Each of those has a loss of
# $\tfrac12 \cdot 0.5^2 = 1/8$, so the mean over four examples is $1/16$. Their errors have opposite signs and almost
# cancel in the gradient.
#
# A network may be able to represent a function, and training may still not find it. A common fix is to use more hidden
# units than the task needs. On XOR this removes almost all the failures, as the next section measures.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    stuck = curves[:, -1] > 0.01
    claim("failed runs among ten", stuck.sum(), 1, 4)
    claim("loss of the failed runs", curves[stuck, -1], 0.06, 0.07)
    residuals = (predict(W, b, X_xor) - Y_xor)[:, 0]
    residuals = residuals[np.argsort(abs(residuals))]
    claim("residuals of the two best examples", abs(residuals[:2]), 0, 0.05)
    claim("residuals of the two worst examples", abs(residuals[2:]), 0.45, 0.55)
    claim("sum of those two residuals", residuals[2:].sum(), -0.05, 0.05)
    stuck_dW, stuck_db = backward(
        W, *forward(W, b, X_xor, np.tanh), Y_xor, tanh_prime
    )
    claim(
        "gradient on the plateau",
        [abs(g).max() for g in (*stuck_dW.values(), *stuck_db.values())],
        0,
        0.01,
    )

# %% [markdown]
# ### Going deeper: Wider networks fail less often
#
# Ten seeds are too few to measure how often training fails. The next cell uses 1,000 seeds for each of four widths. It
# makes the same updates as `train`, but for all the networks at once. A run counts as a failure if its final loss is
# above 0.01.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Train 1,000 networks of each width, and plot the failure rates
from mlpcourse import proportion_interval


def train_together(networks, updates=2000, lr=0.2):
    """The final losses. The first axis of each array counts the networks."""
    W1, W2 = (np.stack([W[l] for W, _ in networks]) for l in (1, 2))
    b1, b2 = (np.stack([b[l][None] for _, b in networks]) for l in (1, 2))
    for _ in range(updates):
        A1 = np.tanh(X_xor @ W1.swapaxes(1, 2) + b1)
        Delta2 = A1 @ W2.swapaxes(1, 2) + b2 - Y_xor
        Delta1 = (Delta2 @ W2) * (1 - A1**2)
        for W, b, Delta, A in ((W1, b1, Delta1, X_xor), (W2, b2, Delta2, A1)):
            W -= lr * Delta.swapaxes(1, 2) @ A / len(X_xor)
            b -= lr * Delta.mean(axis=1, keepdims=True)
    return (Delta2**2).mean(axis=(1, 2)) / 2


final, failures = {}, {}
for width in (2, 3, 4, 8):
    initial = [init_network([2, width, 1], seed) for seed in range(1000)]
    final[width] = train_together(initial)
    failures[width] = np.flatnonzero(final[width] > 0.01)
    print(f"2-{width}-1: failure rate ≈ {len(failures[width]) / 1000:.1%}")

failed_runs = [init_network([2, 2, 1], seed) for seed in failures[2]]
late_rate = np.sum(train_together(failed_runs, 10_000) > 0.01) / 1000
print(f"2-2-1 with 10,000 updates: failure rate ≈ {late_rate:.1%}")

intervals = [proportion_interval(len(f), 1000) for f in failures.values()]
mean, low, high = 100 * np.transpose(intervals)
fig, ax = plt.subplots(figsize=(5.2, 2.8))
bars = [f"2-{width}-1" for width in failures]
ax.bar(bars, mean, width=0.55, yerr=[mean - low, high - mean], capsize=4)
ax.set(xlabel="network", ylabel="failure rate (%)")
ax.set_title("After 2,000 updates, with 95% confidence intervals")
plots.show(
    "Bars of the failure rate on XOR. It is large with two hidden units, and "
    "close to zero with four or eight."
)

# %% [markdown]
# The smallest network fails often. Five times as many updates fix some of its runs, but most of the failed runs stay on
# the plateau. One extra hidden unit helps more than the extra updates do. With two hidden units, both must learn
# something useful. With eight, there are many possible solutions, and a few badly initialized units do no harm.
#
# The exact failure rates depend on the activation function, the learning rate and the initialization.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    rates = {key: len(seeds) / 1000 for key, seeds in failures.items()}
    claim("difference from train", abs(final[2][:10] - curves[:, -1]), 0, 1e-6)
    claim("failure rate of 2-2-1", rates[2], 0.14, 0.25)
    claim("failure rate of 2-3-1", rates[3], 0.01, 0.06)
    claim("failure rate of 2-4-1", rates[4], 0, 0.015)
    claim("failure rate of 2-8-1", rates[8], 0, 0.005)
    claim("failure rate after 10,000 updates", late_rate, 0.08, 0.17)
    claim(
        "share of failed runs that stay failed", late_rate / rates[2], 0.5, 0.95
    )
    claim(
        "a third unit beats more updates",
        high[1] / 100 < proportion_interval(round(1000 * late_rate), 1000).low,
    )

# %% [markdown]
# ### Going deeper: A wrong gradient can still lower the loss
#
# If the loss falls, can we skip the gradient check? Here is a common bug: the activation's derivative is evaluated at
# the activation, $f'(a)$, instead of at the pre-activation, $f'(z)$. We train ten 2-8-1 networks with this bug.


# %%
def wrong_prime(z):
    return tanh_prime(np.tanh(z))


solved = []
for seed in range(10):
    W, b = init_network([2, 8, 1], seed)
    losses = train(W, b, X_xor, Y_xor, f_prime=wrong_prime)
    solved.append(losses[-1] < 0.01)
bug_error = gradient_check(*problems[0], f_prime=wrong_prime)

print(f"runs that learn XOR with the bug ≈ {np.mean(solved):.0%}")
print(f"relative error in the gradient check ≈ {bug_error:.2f}")

# %% [markdown]
# The gradient is very wrong, but the networks still learn XOR. This bug does not affect the gradient for the output
# layer. With one hidden layer, it gives each hidden error the wrong size but the correct sign, and that is enough for
# an easy task. So training did not reveal the bug, but the gradient check did.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
with claims() as claim:
    claim("runs that learn XOR with the bug", np.mean(solved), 0.8, 1)
    claim("relative error with the bug", bug_error, low=0.1)

# %% [markdown] slides=[{"text": ["A linear unit", "The example is", "On paper, make", "Give the new"]}] tags=["slide"]
# ## Summary
#
# Gradient descent lowers the loss by moving the parameters a small step in the direction opposite to the gradient. SGD
# estimates that gradient from a random mini-batch. Backpropagation computes it with the chain rule, from the loss
# backwards:
#
# 1. The forward pass computes and stores every pre-activation $z$ and activation $a$.
# 2. The backward pass computes every unit's error $\delta = \partial \ell / \partial z$. At the output it is
#    $\hat{y} - y$. In a hidden layer it is the weighted sum of the next layer's errors, times $f'(z)$.
# 3. The gradient for a weight is its unit's error times the weight's input. The gradient for a bias is the error. For a
#    batch, take the mean over the examples.
#
# The whole gradient costs about three forward passes, and a gradient check tests it. The loss of an MLP is non-convex,
# so training can slow down near a saddle point or end in a local minimum.
#
# We derived these equations for one kind of network. In [chapter 4](04_autograd.ipynb), the computer finds the gradient
# of any computation automatically.
#
# ## Further reading
#
# - Rumelhart, Hinton and Williams (1986), [Learning representations by back-propagating
#   errors](https://www.nature.com/articles/323533a0). The paper that made backpropagation widely known. It shows that
#   hidden units learn useful features.
# - Robbins and Monro (1951), [A stochastic approximation method](https://doi.org/10.1214/aoms/1177729586). The origin
#   of SGD: solving an equation by small steps, using only noisy measurements.
# - LeCun, Bottou, Bengio and Haffner (1998), [Gradient-based learning applied to document
#   recognition](https://doi.org/10.1109/5.726791). The usual reference for MNIST.
# - Dauphin and others (2014), [Identifying and attacking the saddle point problem in high-dimensional non-convex
#   optimization](https://arxiv.org/abs/1406.2572). It argues that, with many parameters, saddle points are a larger
#   problem than local minima.
# - Stanford's CS231n notes, [Gradient checks](https://cs231n.github.io/neural-networks-3/). Practical advice, such as
#   why correct code can fail a check at the corner of a ReLU.
# - *Dive into Deep Learning*, [Forward Propagation, Backward Propagation, and Computational
#   Graphs](https://d2l.ai/chapter_multilayer-perceptrons/backprop.html). A short derivation with matrices.
#
# ## Exercises
#
# ### Exercise 3.1: One update by hand (warm-up)
#
# A linear unit $\hat{y} = w_1 x_1 + w_2 x_2 + b$ has $w_1 = 1$, $w_2 = 2$ and $b = -1$. The example is
# $\mathbf{x} = (3, -2)$, with the target $y = 2$. On paper, make one update of gradient descent on the squared loss,
# with $\eta = 0.05$. Give the new values as a list `[w1, w2, b]`.

# %% tags=["exercise"]
updated = ...  # your answer here

check("3.1", updated)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# The prediction is $3 - 4 - 1 = -2$, so the unit's error is $\delta = -2 - 2 = -4$. Each gradient is the error times
# the parameter's input: $-4 \cdot 3 = -12$ for $w_1$, $-4 \cdot (-2) = 8$ for $w_2$, and $-4$ for $b$. We subtract 0.05
# times each gradient, and get $w_1 = 1.6$, $w_2 = 1.6$ and $b = -0.8$. The new prediction is $0.8$, which is closer to
# the target.
#
# </details>

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
updated_solution = [1 - 0.05 * -12, 2 - 0.05 * 8, -1 - 0.05 * -4]

check("3.1", updated_solution)

# %% [markdown]
# ### Exercise 3.2: One more layer, on paper (core)
#
# A 2-3-2-1 network has ReLU hidden units and a linear output, and all its biases are zero. The derivative of ReLU is 1
# for $z > 0$, and 0 for $z < 0$. The weights are
#
# $$
# \begin{aligned}
# W^{(1)} &= \begin{pmatrix} 1 & 1 \\ 1 & -1 \\ 0 & 1 \end{pmatrix}, \\
# W^{(2)} &= \begin{pmatrix} 1 & 3 & -1 \\ 2 & 1 & -2 \end{pmatrix}, \\
# W^{(3)} &= \begin{pmatrix} -1 & 2 \end{pmatrix} .
# \end{aligned}
# $$
#
# For $\mathbf{x} = (1, 2)$ and $y = 1$, do both passes on paper. Give $\partial \ell / \partial W^{(1)}$ as a list of
# three rows. If your forward pass is correct, the loss is 2.

# %% tags=["exercise"]
first_layer_gradient = ...  # your answer here

check("3.2", first_layer_gradient)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# In the forward pass, $\mathbf{z}^{(1)} = (3, -1, 2)$, so $\mathbf{a}^{(1)} = (3, 0, 2)$. Then
# $\mathbf{z}^{(2)} = \mathbf{a}^{(2)} = (1, 2)$, and $\hat{y} = -1 + 4 = 3$.
#
# In the backward pass, $\delta^{(3)}_1 = 3 - 1 = 2$. Both units of layer 2 have $f'(z) = 1$, so
# $\boldsymbol{\delta}^{(2)} = (-2, 4)$. Each unit of layer 1 adds two paths, using its own column of $W^{(2)}$, and
# multiplies by its $f'(z)$:
#
# $$
# \begin{aligned}
# \delta^{(1)}_1 &= (-2 + 8) \cdot 1 = 6 \\
# \delta^{(1)}_2 &= (-6 + 4) \cdot 0 = 0 \\
# \delta^{(1)}_3 &= (2 - 8) \cdot 1 = -6 .
# \end{aligned}
# $$
#
# The gradient is the outer product of these errors with $\mathbf{x}$. Its middle row is zero, because a ReLU unit with
# a negative pre-activation learns nothing from this example.
#
# </details>

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
first_layer_gradient_solution = np.outer([6, 0, -6], [1, 2])

check("3.2", first_layer_gradient_solution)

# %% [markdown]
# ### Exercise 3.3: A sigmoid on the output (core)
#
# A single layer ends with a sigmoid: $\hat{Y} = \sigma(X W^\top + \mathbf{b})$. The loss is still
# $\tfrac12 \sum_j (\hat{y}_j - y_j)^2$, averaged over the examples. Work out what replaces equation (1), and then write
# `sigmoid_layer_gradient(W, b, X, Y)`. Here `W` is one array of shape `(outputs, inputs)`, `b` has shape `(outputs,)`,
# `X` has shape `(B, inputs)` and `Y` has shape `(B, outputs)`. Return the pair `(dW, db)`.


# %% tags=["exercise"]
def sigmoid_layer_gradient(W, b, X, Y):
    return ...  # your code here


check("3.3", sigmoid_layer_gradient)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# The prediction is now $\sigma(z)$ instead of $z$. So the path from $z$ to the loss has one more operation, and we
# multiply by the sigmoid's derivative:
#
# $$
# \delta_j = (\hat{y}_j - y_j) \, \hat{y}_j (1 - \hat{y}_j) .
# $$
#
# Equations (3) and (4) do not change. Suppose that the target is 1 and the prediction is 0.001. The prediction is very
# wrong, but the error is only about $-0.001$, because the sigmoid is saturated.
# [Chapter 5](05_loss_functions.ipynb#Why-squared-error-learns-slowly-on-classes) finds a loss without this problem.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def sigmoid_layer_gradient_solution(W, b, X, Y):
    Y_hat = sigmoid(X @ W.T + b)
    Delta = (Y_hat - Y) * Y_hat * (1 - Y_hat)
    return Delta.T @ X / len(X), Delta.mean(axis=0)


check("3.3", sigmoid_layer_gradient_solution)

# %% [markdown]
# ### Exercise 3.4: The gradient for the input (core)
#
# Our backward pass stops at layer 1. One more step tells us which features have the largest effect on the loss. Write
# `input_gradient(W, b, X, Y)` for a tanh network of any depth, where `W` and `b` are dictionaries. It returns
# $\partial \mathcal{L} / \partial X$, the gradient of the mean loss, with the shape of `X`. You may call `forward`.


# %% tags=["exercise"]
def input_gradient(W, b, X, Y):
    return ...  # your code here


check("3.4", input_gradient)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# When we derived equation (2), we found that the gradient for an activation is the weighted sum of the next layer's
# errors. The input is the activation of layer 0, so we need $\Delta^{(1)} W^{(1)}$. There is no factor $f'$, because
# the input does not come from an activation function. Row $i$ of $X$ affects only $\ell_i$, and the mean loss
# multiplies $\ell_i$ by $1/B$:
#
# $$
# \frac{\partial \mathcal{L}}{\partial X} = \frac1B \, \Delta^{(1)} W^{(1)} .
# $$
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def input_gradient_solution(W, b, X, Y):
    Z, A = forward(W, b, X, np.tanh)
    Delta = A[len(W)] - Y
    for l in range(len(W) - 1, 0, -1):
        Delta = (Delta @ W[l + 1]) * tanh_prime(Z[l])
    return Delta @ W[1] / len(X)


check("3.4", input_gradient_solution)

# %% [markdown]
# ### Exercise 3.5: Zero initialization (core)
#
# Why do we use random initial weights? Suppose that every weight and bias of a 2-8-1 tanh network is initialized to
# zero, and we train it on XOR. Use the four equations to answer three questions. Which parameters will change? What
# will the network finally predict? What will its loss be? Then run `train` to check your answers.

# %% tags=["exercise"]
zero_W = {1: np.zeros((8, 2)), 2: np.zeros((1, 8))}
zero_b = {1: np.zeros(8), 2: np.zeros(1)}
# your code here

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# The hidden activations are $\tanh 0 = 0$, so by equation (3) the gradient for $W^{(2)}$ is zero. $W^{(2)}$ is zero, so
# by equation (2) the hidden errors are zero, and so are the gradients for $W^{(1)}$ and $\mathbf{b}^{(1)}$. So these
# parameters stay at zero, and the same argument applies to every later update. Only the output bias has a non-zero
# gradient, the mean of $\hat{y} - y$, so it converges to the mean target. The network predicts 0.5 for every example,
# and its loss is $\tfrac12 \cdot 0.5^2 = 0.125$.
#
# Giving all the weights the same non-zero value does not solve the problem. The hidden units then have equal errors and
# equal updates, so they stay identical. [Chapter 11](11_initialization.ipynb#Symmetry-breaking) is about
# initialization.
#
# </details>

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
flat_W = {1: np.zeros((8, 2)), 2: np.zeros((1, 8))}
flat_b = {1: np.zeros(8), 2: np.zeros(1)}
last_loss = train(flat_W, flat_b, X_xor, Y_xor)[-1]
others = [flat_W[1], flat_W[2], flat_b[1]]
print(f"loss {last_loss:.4f}, output bias {flat_b[2][0]:.4f}")
print("any other parameter changed:", any(array.any() for array in others))

# %% [markdown]
# ### Exercise 3.6: A skip connection (challenge)
#
# Very deep networks often add a layer's input to its output. This is called a **skip connection**, or residual
# connection. Here is a small network with one, and with no biases:
#
# $$
# \begin{aligned}
# A^{(1)} &= \tanh\big(X W^{(1)\top}\big) \\
# Z^{(2)} &= A^{(1)} W^{(2)\top} \\
# A^{(2)} &= A^{(1)} + \tanh\big(Z^{(2)}\big) \\
# \hat{Y} &= A^{(2)} W^{(3)\top} .
# \end{aligned}
# $$
#
# Equation (2) does not apply to this network, but the chain rule does. Write `skip_gradient(W, X, Y)`, which returns
# $\partial \mathcal{L} / \partial W^{(1)}$ for this chapter's `squared_loss`. `W` is a dictionary with the keys 1, 2
# and 3, and `W[2]` is square.


# %% tags=["exercise"]
def skip_gradient(W, X, Y):
    return ...  # your code here


check("3.6", skip_gradient)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# The output errors are $\Delta^{(3)} = \hat{Y} - Y$, and the gradients for $A^{(2)}$ are $G_2 = \Delta^{(3)} W^{(3)}$.
# There are two paths from $A^{(1)}$ to $A^{(2)}$. The direct path has the local derivative 1, so it passes back $G_2$
# unchanged. The other path goes through layer 2 as usual. We add the two to get $G_1$, the gradients for $A^{(1)}$:
#
# $$
# \begin{aligned}
# \Delta^{(2)} &= G_2 \odot f'\big(Z^{(2)}\big) \\
# G_1 &= G_2 + \Delta^{(2)} W^{(2)} \\
# \Delta^{(1)} &= G_1 \odot f'\big(Z^{(1)}\big) .
# \end{aligned}
# $$
#
# Equation (3) then gives the answer. Even if every unit of layer 2 is saturated, $G_2$ still reaches layer 1. This is
# one reason why skip connections help deep networks to train.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def skip_gradient_solution(W, X, Y):
    Z1 = X @ W[1].T
    A1 = np.tanh(Z1)
    Z2 = A1 @ W[2].T
    Y_hat = (A1 + np.tanh(Z2)) @ W[3].T
    G2 = (Y_hat - Y) @ W[3]
    Delta2 = G2 * tanh_prime(Z2)
    G1 = G2 + Delta2 @ W[2]
    Delta1 = G1 * tanh_prime(Z1)
    return Delta1.T @ X / len(X)


check("3.6", skip_gradient_solution)
