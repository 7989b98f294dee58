# %% [markdown] slides=[{"text": ["One neuron cannot", "Three connected neurons", "But the last", "What do the", "And with many"], "title": "How do three neurons solve what one cannot?"}] tags=["slide"]
# # Hidden layers
#
# One neuron cannot compute XOR, because no straight line separates the two classes. Three connected neurons can. But
# the last of the three is still an ordinary neuron, and its decision boundary is still a straight line. What do the
# other two neurons do, so that a line now works? And with many more neurons, which functions can we compute?
#
# In this chapter we build our first neural networks. We do not train them yet: we choose their parameters by hand, to
# see what a network can represent. Training is the subject of the next chapter.
#
# **You will be able to** explain what a hidden layer does, write a multilayer perceptron in NumPy and in PyTorch,
# choose an activation function, count a network's parameters, say what the universal approximation theorem does and
# does not guarantee, compare depth with width, and read a 95% confidence interval.
#
# **Builds on** [chapter 1](01_perceptron.ipynb) and matrix multiplication. **Time:** about 85 minutes to read, under
# half a minute to run. "Going deeper" adds about 10 minutes, and the exercises about 90.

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
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np

from mlpcourse import check, plots

plots.use_style()

# %% [markdown]
# ## Solving XOR with a hidden layer
#
# XOR means "OR, but not AND", and chapter 1 gave us a neuron for each of these two parts. With both weights equal to 1,
# a bias of $-0.5$ gives OR and a bias of $-1.5$ gives AND. Call the outputs of these two neurons $a_1$ and $a_2$. A
# third neuron takes them as its inputs. It must output 1 only when $a_1 = 1$ and $a_2 = 0$, so we give $a_1$ a positive
# weight and $a_2$ a negative weight:
#
# $$
# \begin{aligned}
# a_1 &= \operatorname{step}(x_1 + x_2 - 0.5), \\
# a_2 &= \operatorname{step}(x_1 + x_2 - 1.5), \\
# \hat{y} &= \operatorname{step}(a_1 - a_2 - 0.5).
# \end{aligned}
# $$

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "A hidden layer computes XOR as \"OR, but not AND\""}] tags=["hide-input", "slide"]
# @title Draw the network for XOR
nodes = {(0, 1): "$x_1$", (0, 2): "$x_2$", (1, 1): "$a_1$", (1, 2): "$a_2$"}
ones = {(1, j, k): "1" for j in (1, 2) for k in (1, 2)}
plots.network(
    [2, 2, 1],
    layers=["input", "hidden layer", "output layer"],
    nodes=nodes | {(2, 1): r"$\hat{y}$"},
    notes={
        (1, 1): "OR: bias −0.5",
        (1, 2): "AND: bias −1.5",
        (2, 1): "bias −0.5",
    },
    edges=ones | {(2, 1, 1): "1", (2, 1, 2): "−1"},
)
plots.show(
    "A network for XOR. Two inputs lead to an OR unit and an AND unit, "
    "which lead to one output unit."
)

# %% [markdown]
# Connected neurons form a **neural network**. The numbers on the connections are the weights. Units that share the same
# inputs form a **layer**. The last layer is the **output layer**, and each layer between the input and the output layer
# is a **hidden layer**. It is called hidden because the data gives us the inputs and the targets, but not the values in
# between.
#
# A layer is **fully connected**, or dense, if each of its units receives every output of the previous layer. A network
# is **feedforward** if values go only from the input towards the output, without loops. A feedforward network of fully
# connected layers, with at least one hidden layer, is a **multilayer perceptron**, or **MLP**.
#
# The number and the sizes of the layers are the network's **architecture**. We write the sizes in order, so this is a
# 2-2-1 network. It has two layers, because the input computes nothing and is not counted.


# %% slides=[{"show": ["output"], "text": ["The hidden layer gives", "How many different"]}] tags=["slide"]
def step(z):
    return np.where(z > 0, 1, 0)


corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
xor = np.array([0, 1, 1, 0])

for x1, x2 in corners:
    a1 = step(x1 + x2 - 0.5)
    a2 = step(x1 + x2 - 1.5)
    y_hat = step(a1 - a2 - 0.5)
    print(f"input ({x1}, {x2})  ->  hidden ({a1}, {a2})  ->  output {y_hat}")

# %% [markdown]
# The outputs are 0, 1, 1, 0, so the network computes XOR. Now look at the middle column. The hidden layer gives each
# example a new pair of coordinates, $(a_1, a_2)$, and we can plot those.
#
# **Predict.** How many different points will the new plot have? Can a line separate the two classes?

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "In the hidden space, one line separates the classes"}] tags=["hide-input", "slide"]
# @title Plot the examples before and after the hidden layer
TICKS = {"xticks": [0, 1], "yticks": [0, 1]}
hidden = step(corners.sum(axis=1, keepdims=True) - [0.5, 1.5])
fig, (left, right) = plt.subplots(1, 2, figsize=(7.2, 3.6))
plots.boundary(lambda x: 0.5 - abs(x.sum(axis=1) - 1), corners, xor, ax=left)
left.text(0.2, 0.2, "OR unit", rotation=-45, ha="center", va="center")
left.text(0.81, 0.81, "AND unit", rotation=-45, ha="center", va="center")
left.set(title="input space", **TICKS)
plots.boundary(lambda a: a[:, 0] - a[:, 1] - 0.5, hidden, xor, ax=right)
small = {"ha": "center", "fontsize": 9.5}
right.text(0, 0.1, "from (0, 0)", **small)
right.text(1, 1.1, "from (1, 1)", **small)
right.text(0.92, -0.08, "from (0, 1)\nand (1, 0)", va="top", **small)
right.set(xlabel="$a_1$ (OR)", ylabel="$a_2$ (AND)")
right.set(title="hidden space", **TICKS)
plots.show(
    "In the input space, class 1 lies between two lines. In the hidden space, "
    "its two examples are at the same point, and one line is enough."
)

# %% [markdown] slides=[{"text": ["In code we", "Such a group", "\\begin{aligned} Z^{(l)} &=", "Array | Shape"], "title": "A layer is one matrix product"}] tags=["slide"]
# On the left, each hidden unit has one decision boundary, and the network predicts 1 between the two. On the right is
# the **hidden space**, whose coordinates are the outputs of the hidden units. The two triangles are now at the same
# position, so there are only three points. One line, the boundary of the output unit, separates the classes.
#
# This is the main idea of neural networks: the hidden layer computes new features, in which the classes are linearly
# separable. These features are called a **representation** of the input. In exercise 1.5, you designed a useful feature
# yourself. Here the features depend on weights, so a network can learn them from data.
#
# ## The forward pass in matrix form
#
# A layer may have hundreds of units, so we need a shorter notation. Number the layers $l = 1, \dots, L$, and let $d_l$
# be the number of units in layer $l$. Unit $j$ of that layer computes a weighted sum, and then applies an **activation
# function** $f$, such as the step:
#
# $$
# \begin{aligned}
# z^{(l)}_j &= \sum_k w^{(l)}_{jk}\,a^{(l-1)}_k + b^{(l)}_j, \\
# a^{(l)}_j &= f\big(z^{(l)}_j\big).
# \end{aligned}
# $$
#
# The superscript $(l)$ is the number of the layer, not a power. The unit's output $a^{(l)}_j$ is its **activation**.
# The weight $w^{(l)}_{jk}$ leads *to* unit $j$ *from* unit $k$ of the previous layer. Put the weights of unit $j$ in
# row $j$ of a **weight matrix** $W^{(l)}$. Then the sums of all the units are one matrix product:
#
# $$
# \begin{aligned}
# \mathbf{z}^{(l)} &= W^{(l)} \mathbf{a}^{(l-1)} + \mathbf{b}^{(l)}, \\
# \mathbf{a}^{(l)} &= f\big(\mathbf{z}^{(l)}\big).
# \end{aligned}
# $$
#
# Here $\mathbf{a}^{(0)}$ is the input $\mathbf{x}$, and $f$ is applied elementwise, which means to each number
# separately.
#
# In code we process $B$ examples at once. Such a group is called a batch, and in it each example is a row, not a
# column. The transpose, written $\top$ here and `.T` in NumPy, exchanges rows and columns. It turns the column
# $W\mathbf{a}$ into the row $\mathbf{a}^\top W^\top$. So if the examples are the rows of a matrix $A$,
#
# $$
# \begin{aligned}
# Z^{(l)} &= A^{(l-1)}\,W^{(l)\top} + \mathbf{b}^{(l)}, \\
# A^{(l)} &= f\big(Z^{(l)}\big).
# \end{aligned}
# $$
#
# The biases are added to every row, which NumPy does automatically. Wrong shapes are a very common mistake in network
# code, so it is useful to remember this table.
#
# | Array | Shape | Contents |
# | --- | --- | --- |
# | $A^{(l-1)}$ | $B \times d_{l-1}$ | the layer's inputs, one row for each example |
# | $W^{(l)}$ | $d_l \times d_{l-1}$ | the weights, one row for each unit |
# | $\mathbf{b}^{(l)}$ | $d_l$ | the biases, one for each unit |
# | $Z^{(l)}$, $A^{(l)}$ | $B \times d_l$ | the layer's results, one row for each example |
#
# Computing the layers in order, from the input to the output, is the **forward pass**, or forward propagation. We store
# a network as a list with one `(w, b)` pair for each layer. Our function applies no activation function after the last
# layer, because that choice depends on the task. For binary classification we test whether the output is positive, and
# for regression we use the output directly.


# %% slides=[{"lines": ["def forward(layers, x,", "return a @"], "text": ["This short function"], "title": "The forward pass in NumPy"}] tags=["slide"]
def forward(layers, x, f):
    a = x
    for w, b in layers[:-1]:  # the hidden layers
        a = f(a @ w.T + b)
    w, b = layers[-1]  # the output layer
    return a @ w.T + b


xor_layers = [
    (np.array([[1.0, 1.0], [1.0, 1.0]]), np.array([-0.5, -1.5])),
    (np.array([[1.0, -1.0]]), np.array([-0.5])),
]
z = forward(xor_layers, corners, step)
print("shape of the output:", z.shape)
print("predictions:", step(z[:, 0]))

# %% [markdown] slides=[{"text": ["\\begin{aligned} \\mathbf{z}^{(2)} &=", "We have shown", "By the same"], "title": "Two linear layers are equivalent to one"}] tags=["slide"]
# The output has four rows for the four examples, and one column for the one output unit. This short function can run
# an MLP of any size.
#
# ## Why a network needs a nonlinearity
#
# What solved XOR: the extra layer, or the step function inside it? To find out, remove the step, so that
# $\mathbf{a}^{(1)} = \mathbf{z}^{(1)}$. Then substitute the first layer into the second:
#
# $$
# \begin{aligned}
# \mathbf{z}^{(2)} &= W^{(2)}\big(W^{(1)}\mathbf{x} + \mathbf{b}^{(1)}\big) + \mathbf{b}^{(2)} \\
# &= \underbrace{W^{(2)} W^{(1)}}_{W}\,\mathbf{x} +
# \underbrace{W^{(2)}\mathbf{b}^{(1)} + \mathbf{b}^{(2)}}_{\mathbf{b}}.
# \end{aligned}
# $$
#
# The result has the form $W\mathbf{x} + \mathbf{b}$, so it is a single layer. A fully connected layer without its
# activation function is called a **linear layer**. (In mathematics, $W\mathbf{x} + \mathbf{b}$ is an affine
# transformation, and some papers use that name.) We have shown that two linear layers are equivalent to one. By the
# same argument, so are a hundred. Let us confirm this for a network with 1,000 hidden units and random parameters.


# %%
def random_layers(sizes, seed):
    rng = np.random.default_rng(seed)
    layers = []
    for d_in, d_out in pairwise(sizes):  # (2, 1000), then (1000, 1)
        w = rng.normal(size=(d_out, d_in))
        b = rng.normal(size=d_out)
        layers.append((w, b))
    return layers


def identity(z):
    return z  # no activation function


layers = random_layers([2, 1000, 1], seed=0)
(w1, b1), (w2, b2) = layers
w = w2 @ w1
b = w2 @ b1 + b2

x = np.random.default_rng(1).normal(size=(100, 2))
error = np.abs(forward(layers, x, identity) - (x @ w.T + b)).max()
print("shapes of the single layer:", w.shape, b.shape)
print(f"largest difference between the outputs ≈ {error:.1e}")

# %% [markdown]
# The difference is only rounding error (`1e-13` means $10^{-13}$). The large network computes the same function as one
# neuron with two weights and a bias, so it cannot compute XOR either.
#
# The next figure shows why. We draw a grid on the input square and pass it through a layer of two units. First we use
# no activation function, and then we use tanh, a smooth S-shaped function that is defined below. In each panel, a
# straight segment joins the two examples of each class. As we saw in
# [chapter 1](01_perceptron.ipynb#Why-XOR-is-not-linearly-separable), no line can separate the classes if these segments
# cross.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Only a nonlinear activation function bends the grid"}] tags=["hide-input", "slide"]
# @title Pass a grid through a layer, without and with tanh
grid_w, grid_b = np.array([[2.4, 1.2], [1.2, 2.4]]), np.array([-0.6, -3.0])
stages = [
    ("input", "x", lambda x: x),
    ("after a linear layer", "z", lambda x: x @ grid_w.T + grid_b),
    ("after the layer and tanh", "a", lambda x: np.tanh(x @ grid_w.T + grid_b)),
]
along = np.linspace(0, 1, 60)[:, None]
fig, panels = plt.subplots(1, 3, figsize=(7.8, 2.9))
for ax, (title, symbol, move) in zip(panels, stages):
    for level in np.linspace(0, 1, 7):
        ax.plot(*move(along * [1, 0] + [0, level]).T, color=plots.GREY, lw=0.7)
        ax.plot(*move(along * [0, 1] + [level, 0]).T, color=plots.GREY, lw=0.7)
    moved = move(corners)
    ax.plot(*moved[xor == 0].T, color=plots.BLUE, lw=1.5)
    ax.plot(*moved[xor == 1].T, "--", color=plots.ORANGE, lw=1.5)
    plots.points(moved, xor, size=70, ax=ax)
    ax.set(title=title, xlabel=f"${symbol}_1$", ylabel=f"${symbol}_2$")
    ax.margins(0.1)
    ax.locator_params(nbins=3)
ax.axline((0, -0.75), slope=1, color=plots.INK, lw=1.2)
plots.show(
    "A square grid stays straight after a linear layer. After tanh it is "
    "bent, and a line separates XOR."
)

# %% [markdown]
# A linear layer can stretch, rotate and shift the grid, but straight lines stay straight, so the two segments still
# cross. Tanh bends the grid. Both triangles move towards the same corner, the segments no longer cross, and the black
# line separates the classes. So the activation function must be nonlinear: its graph must not be a straight line. For
# this reason it is also called the **nonlinearity**.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("two linear layers against one", error, high=1e-10)
    claim("the line separates XOR", (moved @ [1, -1] > 0.75) == xor)
    claim(
        "number of different hidden points",
        len(np.unique(hidden, axis=0)),
        3,
        3,
    )

# %% [markdown] slides=[{"text": ["\\sigma(z) = \\frac{1}{1", "The AND unit", "Then we make", "Predict."]}] tags=["slide"]
# ## Activation functions
#
# ### Why the step function gives no gradient
#
# The step function is nonlinear, and it solved XOR. But modern networks almost never use it, because it makes training
# very difficult. The perceptron learning rule needs a target for the unit that it updates, and hidden units have no
# targets. So we need the method that we used for
# [linear regression](01_perceptron.ipynb#Linear-regression-with-one-neuron): compute a loss at the output, and change
# each parameter according to the partial derivative of that loss. The vector of all these partial derivatives is called
# the gradient.
#
# Let us try this with the step function, and with a smooth version of it, the **sigmoid** or logistic function:
#
# $$
# \sigma(z) = \frac{1}{1 + e^{-z}}.
# $$
#
# The sigmoid rises from 0 to 1, and $\sigma(0) = 0.5$. We take our XOR network and multiply all its parameters by 6.
# This does not change the output of a step, and it brings the outputs of the sigmoids closer to 0 and 1. The AND unit
# now has a bias of $-9$. Then we make that one bias wrong, by setting it to $-13.5$. Can the derivative of the loss
# tell us how to correct it?
#
# As the loss we use the squared error, averaged over the four examples. To estimate its derivative, we increase the
# bias by a tiny amount $h$, and divide the change in the loss by $h$.
#
# **Predict.** The bias is too low. With sigmoids, will the derivative of the loss be positive or negative?


# %%
def sigmoid(z):
    # Equal to 1 / (1 + exp(-z)), but safe when exp(-z) would be too large.
    return 0.5 * (1 + np.tanh(z / 2))


def xor_loss(and_bias, f):
    layers = [
        (np.array([[6, 6], [6, 6]]), np.array([-3, and_bias])),
        (np.array([[6, -6]]), np.array([-3])),
    ]
    y_hat = f(forward(layers, corners, f))[:, 0]
    return np.mean(0.5 * (y_hat - xor) ** 2)


bias, h = -13.5, 1e-4
with_step = (xor_loss(bias + h, step) - xor_loss(bias, step)) / h
with_sigmoid = (xor_loss(bias + h, sigmoid) - xor_loss(bias, sigmoid)) / h
print(f"derivative with the step function = {with_step:.4f}")
print(f"derivative with the sigmoid       ≈ {with_sigmoid:.4f}")

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The sigmoid's derivative is negative, and the step's is zero"}] tags=["hide-input", "slide"]
# @title Plot the loss against the bias of the AND unit
biases, losses = np.linspace(-18, 0, 600), {}
fig, panels = plt.subplots(1, 2, figsize=(7.4, 3.1), sharey=True)
for ax, f in zip(panels, [step, sigmoid]):
    losses[f] = np.array([xor_loss(value, f) for value in biases])
    ax.plot(biases, losses[f])
    here = (bias, xor_loss(bias, f))
    ax.scatter(*here, color=plots.RED, zorder=3)
    place = {"textcoords": "offset points", "ha": "right", "va": "top"}
    ax.annotate("wrong\nbias", here, (-4, -8), color=plots.RED, **place)
    ax.set(title=f"{f.__name__} function", xlabel="bias of the AND unit")
panels[0].set(ylabel="loss on XOR")
plots.show(
    "Loss against one bias. With the step function the loss is flat, with two "
    "jumps. With the sigmoid it falls smoothly to a minimum."
)

# %% [markdown]
# Both networks have a low loss when the bias is near $-9$. With step functions, a small change of a parameter almost
# never changes an output, so the loss is flat except for a few jumps. Its derivative is zero, and gives no information
# about which direction is better. With sigmoids, a small change of the bias changes the output a little. The derivative
# at the red dot is negative, which correctly tells us to increase the bias.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("derivative with the sigmoid", with_sigmoid, -0.03, -0.01)
    claim("number of jumps", np.count_nonzero(np.diff(losses[step])), 2, 2)
    claim("loss at -9", [xor_loss(-9, step), xor_loss(-9, sigmoid)], high=0.01)
    claim("best bias with sigmoids", biases[losses[sigmoid].argmin()], -10, -8)

# %% [markdown] slides=[{"text": ["Name | f(z)"], "title": "Four common activation functions"}] tags=["slide"]
# ### Sigmoid, tanh, ReLU and ELU
#
# So an activation function must be nonlinear, and its derivative must be different from zero for many values of $z$.
# Here are four common choices. We will need their derivatives in [chapter 3](03_backpropagation.ipynb), and
# [Going deeper](#Going-deeper:-derivatives-of-the-activation-functions) derives and tests them.
#
# | Name | $f(z)$ | Derivative $f'(z)$ |
# | --- | --- | --- |
# | sigmoid | $\dfrac{1}{1 + e^{-z}}$ | $\sigma(z)\,\big(1 - \sigma(z)\big)$ |
# | **tanh** (hyperbolic tangent) | $\dfrac{e^z - e^{-z}}{e^z + e^{-z}}$ | $1 - \tanh^2 z$ |
# | **ReLU** (rectified linear unit) | $\max(0, z)$ | 1 if $z > 0$, otherwise 0 |
# | **ELU** (exponential linear unit) | $z$ if $z > 0$, otherwise $e^z - 1$ | 1 if $z > 0$, otherwise $e^z$ |
#
# ReLU has a corner at $z = 0$, where it has no derivative. By convention, we use the value 0 there, as PyTorch does.


# %%
def relu(z):
    return np.maximum(z, 0)


def elu(z):
    # np.minimum stops exp from becoming too large where we do not use it.
    return np.where(z > 0, z, np.exp(np.minimum(z, 0)) - 1)


activations = {"sigmoid": sigmoid, "tanh": np.tanh, "ReLU": relu, "ELU": elu}
derivatives = {
    "sigmoid": lambda z: sigmoid(z) * (1 - sigmoid(z)),
    "tanh": lambda z: 1 - np.tanh(z) ** 2,
    "ReLU": lambda z: np.where(z > 0, 1, 0),
    "ELU": lambda z: np.where(z > 0, 1, elu(z) + 1),
}

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Sigmoid and tanh saturate far from zero"}] tags=["hide-input", "slide"]
# @title Plot the four functions and their derivatives
z = np.linspace(-5, 5, 400)
fig, (left, right) = plt.subplots(1, 2, figsize=(7.6, 3.5))
styles = [
    {"color": plots.BLUE},
    {"color": plots.ORANGE, "ls": "--"},
    {"color": plots.GREEN, "lw": 4, "alpha": 0.45},
    {"color": plots.INK, "ls": ":"},
]
for name, style in zip(activations, styles):
    left.plot(z, activations[name](z), label=name, **style)
    right.plot(z, derivatives[name](z), **style)
left.set(title="the function", xlabel="$z$", ylabel="$f(z)$", ylim=(-1.3, 2.5))
right.set(title="its derivative", xlabel="$z$", ylabel="$f'(z)$")
right.set_yticks([0, 0.25, 0.5, 0.75, 1])
left.grid()
right.grid()
fig.legend(loc="outside lower center", ncols=4)
plots.show(
    "Sigmoid, tanh, ReLU and ELU with their derivatives. Only ReLU and ELU "
    "have a derivative of one for large z."
)

# %% [markdown]
# The right panel is the important one for training. Chapter 3 will show that the partial derivative for a weight is
# multiplied by $f'(z)$ at each hidden layer between that weight and the output. Far from zero, the derivatives of
# sigmoid and tanh are almost zero. A unit in that range is **saturated**, and it learns very slowly. The sigmoid's
# derivative is never above $1/4$, so in a network with many sigmoid layers the gradient can become extremely small.
# This is the [vanishing gradient problem](11_initialization.ipynb#Vanishing-and-exploding-gradients). Tanh is usually
# better than the sigmoid: its derivative reaches 1, and its outputs are centred on zero.
#
# ReLU has a derivative of 1 for every positive $z$, and it is very fast to compute. But if a unit's $z$ is negative for
# every example, its derivative is always zero and it stops learning. It is then called a **dead unit**. ELU has a
# positive derivative for negative $z$ too, and so does **leaky ReLU**, which is $\max(0.01z, z)$.
#
# Which one should you use? For hidden layers, start with ReLU. In recent papers you will also see GELU and SiLU, which
# are smooth versions of ReLU. Today the sigmoid is used mainly at the output, to turn $z$ into a probability
# ([chapter 5](05_loss_functions.ipynb#Binary-cross-entropy)). PyTorch has all of these: `nn.Sigmoid`, `nn.Tanh`,
# `nn.ReLU`, `nn.ELU`, `nn.LeakyReLU`, `nn.GELU` and `nn.SiLU`.
#
# ### Lab: make XOR separable with a hidden layer
#
# In this lab you control all nine parameters of a 2-2-1 network. In the input space, each hidden unit has a dashed
# line, where its $z$ is zero. The hidden space shows the grid after the hidden layer, and the output unit's decision
# boundary. Drag a small circle to shift a line, and an arrow to rotate it. A red ring marks each misclassified example.
# The **Stage** slider moves the grid from the input to the weighted sums, and then to the activations.
#
# **Predict.** Can you solve XOR by changing only the output unit? Can you solve it if you also change one hidden unit?
# After you have solved it, what will happen if you set the activation to "none"?

# %%
from mlpcourse import show_lab

show_lab("hidden")  # in a notebook, add live=True to use the lab

# %% [markdown]
# <details><summary>What the lab shows</summary>
#
# You must change both hidden units. At the start, each unit's line is horizontal or vertical, so the unit depends on
# only one input. While one unit stays like that, the blue and orange segments always meet, and no output line can
# separate them.
#
# Rotate both lines until they go from the top left to the bottom right. Put one between $(0, 0)$ and the triangles, and
# the other between the triangles and $(1, 1)$. Now the segments do not meet, and you can move the output line between
# them. The last two buttons load the networks from this chapter.
#
# With no activation function, the grid is a parallelogram for all weights, and its diagonals always meet. The same is
# true at the stage "sums". Only the activation function can separate the segments.
#
# </details>

# %% [markdown]
# ## An MLP in PyTorch
#
# Here is a larger network, with the architecture 4-5-6-4-3. Real networks usually have the same activation function in
# every hidden layer. This one has three different ones, so that you can see how each is written.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Draw a 4-5-6-4-3 network
captions = ["input\n4", "tanh\n5", "ReLU\n6", "sigmoid\n4", "output\n3"]
plots.network([4, 5, 6, 4, 3], layers=captions)
plots.show("A 4-5-6-4-3 network with tanh, ReLU and sigmoid hidden layers.")

# %% [markdown]
# Every connection has a weight, and every unit after the input has a bias. Together these are the network's
# **parameters**, the numbers that training will adjust.
#
# Let us build this network in PyTorch, the library that most of this book uses. `nn.Linear(4, 5)` is a linear layer
# with 4 inputs and 5 units, and it starts with random parameters. Each activation function is a separate object, and
# `nn.Sequential` applies the objects in order.

# %% slides=[{"lines": ["model = nn.Sequential(", "nn.Linear(4, 3),"], "text": ["How many parameters"]}] tags=["slide"]
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(
    nn.Linear(4, 5),
    nn.Tanh(),
    nn.Linear(5, 6),
    nn.ReLU(),
    nn.Linear(6, 4),
    nn.Sigmoid(),
    nn.Linear(4, 3),
)

x = torch.randn(10, 4)  # 10 random examples in a tensor, PyTorch's array
output = model(x)  # the forward pass
print(output.shape)

# %% [markdown]
# Calling the model runs its forward pass, and gives 3 outputs for each of the 10 examples. To see what PyTorch has
# computed, we repeat the forward pass with our own formula. `model[::2]` selects the four linear layers, and
# `.detach().numpy()` gives the values of a tensor as a NumPy array.
# ([Chapter 4](04_autograd.ipynb#Stopping-a-gradient-with-detach) explains `detach`.)

# %%
a = x.numpy()
for layer, f in zip(model[::2], [np.tanh, relu, sigmoid, identity]):
    w = layer.weight.detach().numpy()
    b = layer.bias.detach().numpy()
    print(f"a {a.shape} @ w.T {w.T.shape} + b {b.shape}")
    a = f(a @ w.T + b)

error = np.abs(a - output.detach().numpy()).max()
print(f"largest difference between NumPy and PyTorch ≈ {error:.1e}")

# %% [markdown]
# The two results differ only by
# rounding, so PyTorch computes exactly the formula that we wrote. Notice that there are always 10 rows, one for each
# example. Only the number of columns changes from layer to layer.
#
# ### Counting parameters
#
# The number of parameters is the usual measure of a model's size. It determines the memory that an MLP needs, and
# roughly the time that it takes for each example. Each of the $d_l$ units of layer $l$ has $d_{l-1}$ weights and one
# bias, so the total is
#
# $$
# \sum_{l=1}^{L} d_l\,(d_{l-1} + 1).
# $$
#
# For example, our XOR network has $2 \times 3 + 1 \times 3 = 9$ parameters.
#
# **Predict.** How many parameters does the 4-5-6-4-3 network have? Do the activation functions affect the answer?

# %%
for name, parameter in model.named_parameters():
    print(f"{name:8}  shape {tuple(parameter.shape)}")
print("total:", sum(p.numel() for p in model.parameters()))

# %% [markdown] slides=[{"text": ["Each of the", "\\sum_{l=1}^{L} d_l\\,(d_{l-1} +", "The total agrees", "These activation functions"], "title": "Each unit has one weight for each input, and a bias"}] tags=["slide"]
# Each name starts with the layer's position in the `nn.Sequential`, counted from 0. The activation functions are at
# positions 1, 3 and 5. `numel` gives the number of elements in a tensor. The total agrees with the formula:
# $25 + 36 + 28 + 15 = 104$. These activation functions have no parameters. The shapes show that PyTorch stores a weight
# matrix as we do, with one row for each unit.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("NumPy against PyTorch", error, high=1e-6)

# %% [markdown]
# ## The universal approximation theorem
#
# Two hidden units were enough for XOR. What can we do with as many as we like? We use a network with one input and one
# output, so that we can plot the function that it computes.
#
# A sigmoid unit with weight $w$ and bias $-wc$ computes $\sigma\big(w\,(x - c)\big)$. If $w$ is large, this changes
# quickly from 0 to 1 at $x = c$. Take one unit with $c = 0.3$, and subtract another with $c = 0.6$.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Two sigmoids make a bump"}] tags=["hide-input", "slide"]
# @title Plot two sigmoid units and their difference
x = np.linspace(0, 1, 500)
first, second = sigmoid(100 * (x - 0.3)), sigmoid(100 * (x - 0.6))
fig, (left, right) = plt.subplots(1, 2, figsize=(7.2, 2.6), sharey=True)
left.plot(x, first)
left.plot(x, second, "--")
left.text(0.2, 0.5, "$a_1$", color=plots.BLUE, fontsize=12)
left.text(0.64, 0.5, "$a_2$", color=plots.ORANGE, fontsize=12)
left.set(title="two hidden units", ylabel="value")
right.plot(x, first - second, color=plots.GREEN)
right.set(title="their difference, $a_1 - a_2$")
for ax in (left, right):
    ax.set(xlabel="$x$", xticks=[0, 0.3, 0.6, 1])
plots.show(
    "Two sigmoids that rise at different places. Their difference is a bump "
    "between those places."
)

# %% [markdown]
# The difference is close to 1 between the two points, and close to 0 elsewhere. This shape is called a bump. The hidden
# biases set its position, and the output weights can give it any height. You have already seen one: our XOR network
# computes a bump in $x_1 + x_2$, from 0.5 to 1.5.
#
# Now we can approximate a target function $g$. Divide the range from 0 to 1 into $m$ equal intervals. Put one bump on
# each interval, and make its height equal to the value of $g$ in the middle of that interval. This needs $2m$ hidden
# units. Narrower bumps need steeper sides, so the code makes $w$ grow with $m$.


# %%
def curve(x):  # the target function
    return np.sin(2 * np.pi * x) + 0.5 * np.sin(5 * np.pi * x) + x


def bump_layers(starts, ends, heights, w):
    c = np.concatenate([starts, ends])  # where each hidden unit rises
    w1 = np.full((len(c), 1), w)
    b1 = -w * c
    w2 = np.concatenate([heights, -heights]).reshape(1, -1)
    b2 = np.zeros(1)
    return [(w1, b1), (w2, b2)]


def approximate(g, m):
    edges = np.linspace(0, 1, m + 1)
    middles = (edges[:-1] + edges[1:]) / 2
    edges[0] -= 1 / m  # widen the outer bumps, to cover x = 0 and x = 1 fully
    edges[-1] += 1 / m
    return bump_layers(edges[:-1], edges[1:], g(middles), w=30.0 * m)


# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "More bumps approximate a curve more closely"}] tags=["hide-input", "slide"]
# @title Plot the approximations with 5, 15 and 45 bumps
TARGET = {"color": plots.GREY, "lw": 3, "alpha": 0.6, "label": "target"}
NETWORK = {"color": plots.BLUE, "lw": 1.3, "label": "network"}
x = np.linspace(0, 1, 4001)[:, None]
largest_errors = []
fig, panels = plt.subplots(1, 3, figsize=(7.8, 2.9), sharey=True)
for ax, m in zip(panels, [5, 15, 45]):
    y_hat = forward(approximate(curve, m), x, sigmoid)
    largest_errors.append(np.abs(y_hat - curve(x)).max())
    ax.plot(x, curve(x), **TARGET)
    ax.plot(x, y_hat, **NETWORK)
    ax.set(title=f"{m} bumps", xlabel="$x$", xticks=[0, 0.5, 1])
panels[0].set(ylabel="output")
fig.legend(handles=list(ax.lines), loc="outside lower center", ncols=2)
plots.show(
    "A curve approximated with 5, 15 and 45 bumps. More bumps follow the "
    "curve more closely."
)

# %% [markdown] slides=[{"text": ["Take any continuous", "Choose any allowed", "Then there is", "The network may", "Training may not"], "title": "The universal approximation theorem, and two limits"}] tags=["slide"]
# With more bumps, the network follows the target more closely. We can make the error as small as we like, and
# [Going deeper](#Going-deeper:-the-error-of-the-approximation) computes how many bumps that needs.
#
# This is the idea behind the **universal approximation theorem**. Take any continuous function of $d$ inputs, on a
# region in which each input lies between two fixed limits. Choose any allowed error above zero. Then there is a network
# with one hidden layer whose error is smaller than that, everywhere in the region. Cybenko proved this for the sigmoid
# in 1989. It is true for every continuous activation function that is not a polynomial, which includes our four.
#
# ### What the theorem does not guarantee
#
# People often summarize the theorem as "a neural network can learn anything". It says much less than that.
#
# **The network may be huge.** Our method needs $m$ intervals for one input, and $m^d$ small boxes for $d$ inputs. For
# the 64 pixels of chapter 1's digits, $m = 10$ would give $10^{64}$ boxes. This growth is called the **curse of
# dimensionality**. Networks are useful because real data has structure that allows much smaller solutions.
#
# **Training may not find the parameters.** We computed ours directly from $g$. In
# [chapter 3](03_backpropagation.ipynb#When-training-fails-on-XOR), training sometimes fails on XOR, with an
# architecture that we know can solve it.
#
# The next figure shows two more limits.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot two networks that are wrong on new inputs
fig, (left, right) = plt.subplots(1, 2, figsize=(7.6, 3.4), sharey=True)
wider = np.linspace(-0.5, 1.5, 2000)[:, None]
outside = forward(approximate(curve, 45), wider, sigmoid)
left.axvspan(0, 1, color=plots.GREY, alpha=0.12, lw=0)
left.plot(wider, curve(wider), **TARGET)
left.plot(wider, outside, **NETWORK)
left.set(title="outside the region", xlabel="$x$", ylabel="output")

known = (np.arange(12)[:, None] + 0.5) / 12
centres = known[:, 0]
narrow = bump_layers(centres - 0.008, centres + 0.008, curve(centres), 2000.0)
right.plot(x, curve(x), **TARGET)
right.plot(x, forward(narrow, x, sigmoid), **NETWORK)
right.plot(known, curve(known), "o", ms=5, color=plots.RED, label="examples")
right.set(title="between the examples", xlabel="$x$")
fig.legend(handles=list(right.lines), loc="outside lower center", ncols=3)
plots.show(
    "Left: the network's output is zero outside its region. Right: narrow "
    "bumps match all twelve examples, and the output is zero between them."
)

# %% [markdown]
# **The network may be wrong outside the region.** On the left, the network with 45 bumps outputs zero where it has no
# bumps. Predicting outside the range of the data is called **extrapolation**, and networks are often bad at it.
#
# **Matching the examples is not enough.** In practice we do not know $g$. We have only some examples. The network on
# the right matches all 12 examples, with one narrow bump for each, but it is wrong between them. Doing well on new
# examples is called generalization, and it is the subject of [chapter 12](12_generalization.ipynb).

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    at_examples = forward(narrow, known, sigmoid) - curve(known)
    between = forward(narrow, known + 1 / 24, sigmoid)
    claim("more bumps give a smaller error", np.diff(largest_errors) < 0)
    claim("output outside", abs(outside[abs(wider - 0.5) > 0.55]), high=1e-6)
    claim("error at the examples", abs(at_examples), high=1e-4)
    claim("output between the examples", abs(between), high=1e-6)

# %% [markdown] slides=[{"text": ["\\begin{aligned} \\operatorname{tent}(x) &=", "This tent function", "Predict."]}] tags=["slide"]
# ## Depth and width
#
# The number of units in a layer is its **width**, and the number of layers is the network's **depth**. (Some authors
# count only the hidden layers.) A network with one hidden layer is called **shallow**, and one with several is
# **deep**, as in "deep learning". If a shallow network can approximate any continuous function, why use a deep one? One
# reason is that a deep network can represent some functions with far fewer units.
#
# With ReLU we can count this exactly. The output of a ReLU network is **piecewise linear**: with one input, its graph
# consists of straight pieces, which are called **linear regions**. In a shallow network, each hidden unit adds at most
# one corner to the graph. So $m$ hidden units give at most $m + 1$ linear regions. For example, two units can compute
#
# $$
# \begin{aligned}
# \operatorname{tent}(x) &= 2\operatorname{ReLU}(x) \\
# &\quad {} - 4\operatorname{ReLU}(x - 0.5).
# \end{aligned}
# $$
#
# This tent function rises from 0 to 1 as $x$ goes from 0 to 0.5, and returns to 0 at $x = 1$. Now apply the tent
# function to its own output. That needs one more hidden layer of two units. Both of them receive $2a_1 - 4a_2$, the
# output of the previous tent.
#
# **Predict.** How many linear regions does $\operatorname{tent}(\operatorname{tent}(x))$ have between 0 and 1? How many
# do four tents give?


# %%
def tent_layers(hidden_layers):
    first = (np.array([[1.0], [1.0]]), np.array([0.0, -0.5]))
    middle = (np.array([[2.0, -4.0], [2.0, -4.0]]), np.array([0.0, -0.5]))
    last = (np.array([[2.0, -4.0]]), np.array([0.0]))
    return [first] + [middle] * (hidden_layers - 1) + [last]


# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Each new layer doubles the number of linear regions"}] tags=["hide-input", "slide"]
# @title Define count_regions(layers, low, high), and plot three networks
def count_regions(layers, low, high):
    """The number of linear regions of a ReLU network, from low to high."""
    x = np.array([low, high], dtype=float)
    for end in range(1, len(layers)):
        # Between the points so far, each z of this layer is linear in x.
        # Add the points where one of them crosses zero.
        z = forward(layers[:end], x[:, None], relu)
        i, j = np.nonzero(z[:-1] * z[1:] < 0)
        fraction = z[i, j] / (z[i, j] - z[i + 1, j])
        x = np.union1d(x, x[i] + fraction * (x[i + 1] - x[i]))
    slopes = np.diff(forward(layers, x[:, None], relu)[:, 0]) / np.diff(x)
    return 1 + int(np.sum(~np.isclose(slopes[1:], slopes[:-1], rtol=1e-7)))


x = np.linspace(0, 1, 257)[:, None]
fig, panels = plt.subplots(1, 3, figsize=(7.8, 2.5), sharey=True)
for ax, tents in zip(panels, [1, 2, 4]):
    ax.plot(x, forward(tent_layers(tents), x, relu))
    title = f"{tents} hidden layer{'s' * (tents > 1)}, {2 * tents} units"
    ax.set(title=title, xlabel="$x$", xticks=[0, 0.5, 1])
panels[0].set(ylabel="output")
plots.show("One, two and four tents give 2, 4 and 16 linear regions.")

# %% [markdown]
# In each linear region, the output covers the whole range from 0 to 1. The next tent has a corner at 0.5, so it divides
# every region into two. Each new layer therefore doubles the number of regions, and 12 hidden layers should give
# $2^{12}$. We check this with `count_regions`, from the folded cell above, which counts a network's linear regions
# between two values of $x$.

# %%
print("linear regions:", count_regions(tent_layers(12), 0, 1))

# %% [markdown]
# This deep network has 24 hidden units. A shallow network would need at least 4,095 to compute the same function.
#
# ## Random seeds and confidence intervals
#
# We chose the tent's weights carefully. Do deep networks with random weights also have many more linear regions than
# shallow ones? To answer this, we need a method for experiments with random results. We will use it throughout the
# book, because training is random too.
#
# ### Random seeds
#
# A computer calculates its "random" numbers from a starting number, called the **seed**. The same seed always gives the
# same sequence, so a seed makes an experiment **reproducible**. In NumPy we set it with `np.random.default_rng(seed)`,
# and in PyTorch with `torch.manual_seed(seed)`.
#
# A different seed gives a different result, and no seed is more correct than another. So we should not draw a
# conclusion from one seed. Here we count the regions of 30 random shallow ReLU networks, each with 24 hidden units,
# from $x = -10$ to $x = 10$.


# %%
def random_regions(hidden_layers, width, seeds):
    sizes = [1] + [width] * hidden_layers + [1]
    counts = []
    for seed in range(seeds):
        counts.append(count_regions(random_layers(sizes, seed), -10, 10))
    return np.array(counts)


shallow = random_regions(hidden_layers=1, width=24, seeds=30)
for seed in range(3):
    print(f"seed {seed}: regions ≈ {shallow[seed]}")
print(f"mean of 30 seeds ≈ {shallow.mean():.1f}")

# %% [markdown] slides=[{"text": ["Its typical error", "In about 95%", "So we report", "\\text{mean} \\pm 2\\,\\frac{s}{\\sqrt{n}}.", "This range is"], "title": "Report a mean with its 95% confidence interval"}] tags=["slide"]
# ### Confidence intervals
#
# What we really want to know is the mean over all possible seeds, which we call the true mean. The mean of 30 seeds is
# only an estimate of it, because 30 other seeds would give a slightly different mean. How large is that uncertainty?
#
# It depends on two things. The first is how much the results vary. The **standard deviation** $s$ measures this: it is
# roughly the typical distance between one result and the mean. The second is the number of results, $n$. In a mean,
# high and low results partly cancel, so the mean varies less than one result does. Its typical error is $s/\sqrt{n}$,
# which is called the **standard error**.
#
# In about 95% of experiments, the estimate is within two standard errors of the true mean. So we report the range
#
# $$
# \text{mean} \pm 2\,\frac{s}{\sqrt{n}}.
# $$
#
# This range is a **95% confidence interval**, or 95% CI. The helper `mean_interval` computes it with a more exact
# factor in place of 2, from Student's t distribution. That factor is 2.05 for 30 results, 2.26 for 10, and 2.78 for 5.

# %%
from mlpcourse import mean_interval

s = shallow.std(ddof=1)  # the usual formula, which divides by n - 1
standard_error = s / np.sqrt(len(shallow))
low = shallow.mean() - 2 * standard_error
high = shallow.mean() + 2 * standard_error
print(f"by hand:       95% CI ≈ {low:.2f} to ≈ {high:.2f}")

estimate = mean_interval(shallow)
print(f"mean_interval: 95% CI ≈ {estimate.low:.2f} to ≈ {estimate.high:.2f}")

# %% [markdown]
# The two intervals are almost the same. What exactly does "95%" mean? We can see it in an experiment whose true mean we
# know. A die (plural: dice) shows the numbers 1 to 6, so its true mean is 3.5. We roll it 30 times and compute a
# confidence interval. Then we repeat this whole experiment 1,000 times, and plot the first 40 intervals.

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Roll the dice, and plot the first 40 confidence intervals
rolls = np.random.default_rng(0).integers(1, 7, size=(1000, 30))
means, lows, highs = np.array([mean_interval(row) for row in rolls]).T
contains = (lows <= 3.5) & (highs >= 3.5)
print(f"intervals that contain the true mean ≈ {contains.mean():.1%}")

fig, ax = plt.subplots(figsize=(7.2, 3.2))
ax.axhline(3.5, color=plots.INK, lw=1, ls="--", label="true mean")
for chosen, color, marker, label in [
    (contains, plots.BLUE, "o", "contains it"),
    (~contains, plots.RED, "s", "does not contain it"),
]:
    i = np.flatnonzero(chosen[:40])
    style = {"fmt": marker, "ms": 4, "lw": 1.3, "color": color, "label": label}
    ax.errorbar(i + 1, means[i], highs[i] - means[i], **style)
ax.set(xlabel="experiment", ylabel="mean of 30 rolls, with 95% CI")
fig.legend(loc="outside lower center", ncols=3)
plots.show(
    "Forty confidence intervals for the mean of a die. Nearly all of them "
    "contain the true mean, 3.5."
)

# %% [markdown]
# Each experiment gives a different interval, and about 95% of the intervals contain the true mean. In a real experiment
# we have only one interval, and we cannot know whether it is one of the other 5%.
#
# The interval describes the uncertainty of the mean. It is not the range of the single results, which is much wider:
# the die still shows 1 and 6. It is also an approximation, which is less reliable when a few results are very different
# from all the others.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    for size, factor in [(30, 2.05), (10, 2.26), (5, 2.78)]:
        sample = np.arange(size)
        half = mean_interval(sample).high - sample.mean()
        exact = half * np.sqrt(size) / sample.std(ddof=1)
        claim(
            f"factor for {size} results", exact, factor - 0.005, factor + 0.005
        )
    claim("the seeds give different results", len(set(shallow[:3])) > 1)
    claim("by hand against mean_interval", abs(high - estimate.high), high=0.03)
    claim("intervals that contain the true mean", contains.mean(), 0.93, 0.97)
    claim("drawn intervals that contain it", contains[:40].sum(), 35, 39)

# %% [markdown] slides=[{"text": ["We arrange 24", "Predict."]}] tags=["slide"]
# ### Comparing architectures
#
# Now we can answer our question. We arrange 24 hidden units in four ways, and use 30 seeds for each.
#
# **Predict.** Which architecture has the most linear regions: 1 hidden layer of 24 units, 2 of 12, 4 of 6, or 12 of 2?

# %%
regions = {}
for hidden_layers, width in [(1, 24), (2, 12), (4, 6), (12, 2)]:
    name = f"{hidden_layers} × {width}"
    regions[name] = random_regions(hidden_layers, width, seeds=30)

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "With random weights, depth does not add regions"}] tags=["hide-input", "slide"]
# @title Plot the result of each seed, and the means
ax = plots.spread(regions, xlabel="linear regions of a random network")
ax.set(ylabel="hidden layers × width")
plots.show(
    "Linear regions of random networks with 24 hidden units. Three "
    "architectures have about 24, and the deepest usually has one."
)

# %% [markdown]
# Each blue dot is one seed. The black diamond is the mean, and its **error bar** shows the 95% confidence interval. (In
# papers, an error bar may show the standard deviation or the standard error instead, so always check.)
#
# The first three architectures have about one region for each hidden unit, far fewer than the tent network's 4,096. The
# deepest usually has only one region. The reason is that a random ReLU unit outputs zero half of the time. With 12
# layers of two units, there is nearly always a layer in which both output zero, and then the network's output does not
# depend on $x$. So a deep network can represent very complicated functions, but only with suitable weights. For most
# tasks in this book, one to three hidden layers are enough.
#
# Is there a real difference between 4 × 6 and 1 × 24? To compare two methods, we subtract their results for each seed,
# and compute a confidence interval for these differences. This is a **paired comparison**, and the helper `difference`
# does it. If the interval does not contain zero, we have good evidence of a real difference. Pairing is most useful
# when the two methods share their random choices, because the effect of those choices then partly cancels.

# %%
from mlpcourse import difference

results = {}
for seeds in [30, 480]:
    deep = random_regions(hidden_layers=4, width=6, seeds=seeds)
    shallow = random_regions(hidden_layers=1, width=24, seeds=seeds)
    results[seeds] = difference(deep, shallow)
    mean, low, high = results[seeds]
    print(
        f"{seeds:3} seeds: deep minus shallow ≈ {mean:.1f} "
        f"(95% CI ≈ {low:.1f} to ≈ {high:.1f})"
    )

# %% [markdown]
# With 30 seeds, the interval contains zero. This does not show that the two architectures are equal. It shows only that
# 30 seeds are too few to decide. With 16 times as many seeds, we expect an interval about $\sqrt{16} = 4$ times
# narrower. The new interval is completely below zero. So the deeper network really has fewer regions on average,
# although the difference is small.
#
# We now have a model that can represent almost any function, and activation functions that have useful derivatives. We
# still need an efficient way to compute the gradient, for 104 parameters or for a million. That is the subject of
# [chapter 3](03_backpropagation.ipynb).

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    averages = np.mean(list(regions.values()), axis=1)
    few, many = results[30], results[480]
    narrowing = (few.high - few.low) / (many.high - many.low)
    claim("mean regions of the first three architectures", averages[:3], 17, 27)
    claim("most regions of any network", list(regions.values()), high=60)
    claim("mean regions of 12 × 2", averages[3], 1, 2.5)
    claim("12 × 2 with one region", np.mean(regions["12 × 2"] == 1), low=0.7)
    claim("the interval of 30 seeds contains zero", few.low < 0 < few.high)
    claim("high end of the interval of 480 seeds", many.high, high=0)
    claim("deep minus shallow", many.mean, -3, -1)
    claim("how many times narrower the interval is", narrowing, 3, 5.2)

# %% [markdown]
# ## Going deeper: derivatives of the activation functions
#
# For the sigmoid, write $\sigma(z) = (1 + e^{-z})^{-1}$ and use the chain rule:
#
# $$
# \begin{aligned}
# \sigma'(z) &= \frac{e^{-z}}{(1 + e^{-z})^2} \\
# &= \frac{1}{1 + e^{-z}} \cdot \frac{e^{-z}}{1 + e^{-z}} \\
# &= \sigma(z)\,\big(1 - \sigma(z)\big).
# \end{aligned}
# $$
#
# In the second line, the first fraction is $\sigma(z)$. The two fractions add up to 1, so the second is
# $1 - \sigma(z)$.
#
# Tanh is a scaled and shifted sigmoid: $\tanh z = 2\sigma(2z) - 1$. To differentiate it, write $\tanh z = u/v$, with
# $u = e^z - e^{-z}$ and $v = e^z + e^{-z}$. Then $u' = v$ and $v' = u$, so the quotient rule gives
#
# $$
# \begin{aligned}
# \tanh'(z) &= \frac{u'v - uv'}{v^2} = \frac{v^2 - u^2}{v^2} \\
# &= 1 - \tanh^2 z.
# \end{aligned}
# $$
#
# For positive $z$, both ReLU and ELU equal $z$, so their derivative is 1. For negative $z$, ReLU is constant, and the
# derivative of ELU's $e^z - 1$ is $e^z$.
#
# It is easy to make a mistake in a derivative, so we should test each one. For a small $h$, the derivative is very
# close to $\big(f(z + h) - f(z - h)\big)/(2h)$. This estimate is called a finite difference.

# %%
z = np.linspace(-5, 5, 400)  # these points do not include ReLU's corner at 0
h = 1e-5
errors = {}
for name, f in activations.items():
    finite_difference = (f(z + h) - f(z - h)) / (2 * h)
    errors[name] = np.abs(derivatives[name](z) - finite_difference).max()
    print(f"{name:7}  largest difference ≈ {errors[name]:.1e}")

# %% [markdown]
# The differences are tiny, so all four formulas are correct.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("error of a derivative", list(errors.values()), high=1e-8)
    claim(
        "largest derivative of the sigmoid",
        derivatives["sigmoid"](z),
        high=0.25,
    )

# %% [markdown]
# ## Going deeper: the error of the approximation
#
# How quickly does the approximation with bumps improve? Each interval has width $1/m$, so no point is further than
# $1/(2m)$ from the middle of its interval. Suppose that $\lvert g'(x) \rvert$ is never larger than $M$. Then, over that
# distance, $g$ changes by at most $M/(2m)$. So bumps with perfectly vertical sides have an error of at most $M/(2m)$.
# Our bumps have almost vertical sides, so we expect almost the same error.
#
# **Predict.** What happens to the largest error when we double the number of bumps?

# %%
x = np.linspace(0, 1, 4001).reshape(-1, 1)
largest_derivative = 2 * np.pi + 2.5 * np.pi + 1  # of curve, at x = 0

errors = {}
for m in [20, 40, 80, 160]:
    y_hat = forward(approximate(curve, m), x, sigmoid)
    errors[m] = np.abs(y_hat - curve(x)).max()
    bound = largest_derivative / (2 * m)
    print(f"{m:3} bumps: largest error ≈ {errors[m]:.4f}, bound = {bound:.4f}")

# %% [markdown]
# The error halves each time. It comes very close to the bound, but does not exceed it. So for an error of at most
# $\epsilon$, about $M/(2\epsilon)$ bumps are enough. In exercise 2.6 you will find a method that needs far fewer units.

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    measured = np.array(list(errors.values()))
    bounds = largest_derivative / (2 * np.array(list(errors)))
    claim("error as a fraction of the bound", measured / bounds, 0.9, 1)
    claim("ratio of errors", measured[:-1] / measured[1:], 1.9, 2.1)

# %% [markdown] slides=[{"text": ["Write count_parameters(sizes), where", "Apply it to", "Which change adds"]}] tags=["slide"]
# ## Summary
#
# - A multilayer perceptron (MLP) is a sequence of fully connected layers, $Z = AW^\top + \mathbf{b}$, with an
#   activation function after each hidden layer. Layer $l$ has $d_l\,(d_{l-1} + 1)$ parameters.
# - The hidden layers compute a representation of the input, in which a linear output layer can solve the task.
# - Without a nonlinear activation function, all the layers together are equivalent to one linear layer. The step
#   function is nonlinear, but gives no gradient. ReLU is the usual first choice.
# - One hidden layer can approximate any continuous function on a closed, bounded region. But it may need very many
#   units, training may not find the parameters, and the network may be wrong on new inputs.
# - A deep network can represent some functions with far fewer units than a shallow one.
# - Repeat a random experiment with several seeds, and report the mean with its 95% confidence interval. To compare two
#   methods, look at the confidence interval of their difference.
#
# ## Further reading
#
# - George Cybenko (1989), ["Approximation by superpositions of a sigmoidal
#   function"](https://doi.org/10.1007/BF02551274), and Kurt Hornik, Maxwell Stinchcombe and Halbert White (1989),
#   ["Multilayer feedforward networks are universal approximators"](https://doi.org/10.1016/0893-6080%2889%2990020-8).
#   Two proofs of the universal approximation theorem.
# - Moshe Leshno, Vladimir Lin, Allan Pinkus and Shimon Schocken (1993), ["Multilayer feedforward networks with a
#   nonpolynomial activation function can approximate any function"](https://doi.org/10.1016/S0893-6080%2805%2980131-5).
#   The version of the theorem that includes ReLU.
# - Michael Nielsen (2015), ["A visual proof that neural nets can compute any
#   function"](http://neuralnetworksanddeeplearning.com/chap4.html). The construction with bumps, also for several
#   inputs.
# - Vinod Nair and Geoffrey Hinton (2010), ["Rectified linear units improve restricted Boltzmann
#   machines"](https://www.cs.toronto.edu/~hinton/absps/reluICML.pdf), and Xavier Glorot, Antoine Bordes and Yoshua
#   Bengio (2011), ["Deep sparse rectifier neural networks"](https://proceedings.mlr.press/v15/glorot11a.html). Two
#   papers that made ReLU popular.
# - Djork-Arné Clevert, Thomas Unterthiner and Sepp Hochreiter (2016), ["Fast and accurate deep network learning by
#   exponential linear units (ELUs)"](https://arxiv.org/abs/1511.07289). The paper that introduced ELU.
# - Christopher Olah (2014), ["Neural networks, manifolds, and
#   topology"](https://colah.github.io/posts/2014-03-NN-Manifolds-Topology/). Animations of layers that bend the plane.
# - Matus Telgarsky (2015), ["Representation benefits of deep feedforward networks"](https://arxiv.org/abs/1509.08101).
#   The source of the tent network. It proves that a small shallow network cannot even come close to its function.
# - Boris Hanin and David Rolnick (2019), ["Complexity of linear regions in deep
#   networks"](https://arxiv.org/abs/1901.09021). It proves that, along a line, the average number of regions of a
#   random network grows only in proportion to its number of units.
#
# ## Exercises
#
# ### Exercise 2.1: Count the parameters (warm-up)
#
# Write `count_parameters(sizes)`, where `sizes` is a list such as `[4, 5, 6, 4, 3]`. Apply it to 784-100-10, a network
# that classifies digits in [chapter 3](03_backpropagation.ipynb#Handwritten-digits-with-mini-batch-SGD). Which change
# adds more parameters: doubling the width of its hidden layer, or adding a second hidden layer of 100 units?


# %% tags=["exercise"]
def count_parameters(sizes):
    return ...  # your code here


check("2.1", count_parameters)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Add $d_l\,(d_{l-1} + 1)$ for each pair of neighbouring sizes. For 784-100-10, this gives
# $78{,}500 + 1{,}010 = 79{,}510$. Almost all of these parameters are in the first layer, because there are so many
# inputs. Doubling the width almost doubles the total. A second hidden layer adds only $100 \times 101 = 10{,}100$.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def count_parameters_solution(sizes):
    return sum(d_out * (d_in + 1) for d_in, d_out in pairwise(sizes))


check("2.1", count_parameters_solution)
for sizes in [[784, 100, 10], [784, 200, 10], [784, 100, 100, 10]]:
    print(sizes, count_parameters_solution(sizes))

# %% [markdown]
# ### Exercise 2.2: XOR with ReLU (warm-up)
#
# Choose by hand the parameters of a 2-2-1 network with ReLU hidden units. Its outputs on the four corners must be
# exactly 0, 1, 1, 0, without a step function at the end. Use the same form as `xor_layers`, so that you can try your
# answer with `forward(relu_xor, corners, relu)`. It helps to plot the label against $x_1 + x_2$.

# %% tags=["exercise"]
# The shapes of w1, b1, w2 and b2 are (2, 2), (2,), (1, 2) and (1,).
relu_xor = ...  # your [(w1, b1), (w2, b2)]

check("2.2", relu_xor)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# When $x_1 + x_2$ is 0, 1 and 2, the label is 0, 1 and 0. This has the shape of the tent function. One unit,
# $\operatorname{ReLU}(x_1 + x_2)$, gives the rising side. A second unit, $\operatorname{ReLU}(x_1 + x_2 - 1)$, becomes
# positive after the highest point. Its output weight must be $-2$, to change the slope of the graph from $+1$ to $-1$.
#
# There are other answers. For example, $\operatorname{ReLU}(x_1 - x_2) + \operatorname{ReLU}(x_2 - x_1)$ equals
# $\lvert x_1 - x_2 \rvert$. It agrees with our network on the corners, but not at the centre of the square. So four
# examples do not determine the function.
#
# </details>

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
relu_xor_solution = [
    (np.array([[1.0, 1.0], [1.0, 1.0]]), np.array([0.0, -1.0])),
    (np.array([[1.0, -2.0]]), np.array([0.0])),
]
check("2.2", relu_xor_solution)

# %% [markdown]
# ### Exercise 2.3: The derivative of SiLU (core)
#
# **SiLU**, also called Swish, is the activation function $f(z) = z\,\sigma(z)$. In PyTorch it is `nn.SiLU`. Derive
# $f'(z)$, and write `silu_derivative(z)`, which takes an array and returns an array of the same shape. It must also
# work for $z = \pm 1000$. The derivatives of our four activation functions are never negative. Is that true for SiLU?


# %% tags=["exercise"]
def silu_derivative(z):
    return ...  # your code here


check("2.3", silu_derivative)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# By the product rule,
#
# $$
# \begin{aligned}
# f'(z) &= \sigma(z) + z\,\sigma(z)\,\big(1 - \sigma(z)\big) \\
# &= \sigma(z)\,\big[1 + z\,\big(1 - \sigma(z)\big)\big].
# \end{aligned}
# $$
#
# When $z$ is far below zero, $1 - \sigma(z)$ is almost 1. The factor in square brackets is then about $1 + z$, which is
# negative. So SiLU first decreases a little, and then increases.
#
# Use our `sigmoid` function in the code. If you write out the exponentials, $e^{1000}$ is too large for the computer
# and becomes `inf` (infinity). This is called overflow, and `inf / inf` gives `nan` (not a number).
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def silu_derivative_solution(z):
    return sigmoid(z) * (1 + z * (1 - sigmoid(z)))


check("2.3", silu_derivative_solution)
z = np.linspace(-6, 6, 1201)
print(f"smallest derivative: {silu_derivative_solution(z).min():.2f}")

# %% [markdown]
# ### Exercise 2.4: Combine linear layers into one (core)
#
# Write `collapse(layers)`. It takes a list of one or more `(w, b)` pairs, with no activation function between them. It
# returns the single pair `(w, b)` that computes the same function. Then consider a 10-2-10 network without activation
# functions. Can it compute every function that a single linear layer with 10 inputs and 10 outputs can compute?


# %% tags=["exercise"]
def collapse(layers):
    return ...  # your code here


check("2.4", collapse)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Keep one pair $(W, \mathbf{b})$ that is equivalent to all the layers so far. Applying the next layer gives
# $W^{(l)}(W\mathbf{x} + \mathbf{b}) + \mathbf{b}^{(l)}$. So the new matrix is $W^{(l)}W$, and the new bias is
# $W^{(l)}\mathbf{b} + \mathbf{b}^{(l)}$. Notice that each later matrix multiplies from the left.
#
# The 10-2-10 network can compute fewer functions than the single layer. Its ten outputs are all computed from only two
# numbers, so they always lie in one two-dimensional plane. In the words of linear algebra, the combined matrix has a
# rank of at most 2. A narrow layer like this is called a bottleneck.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def collapse_solution(layers):
    w, b = layers[0]
    for next_w, next_b in layers[1:]:
        w = next_w @ w
        b = next_w @ b + next_b
    return w, b


check("2.4", collapse_solution)
w, b = collapse_solution(random_layers([10, 2, 10], seed=0))
print(f"shape {w.shape}, rank {np.linalg.matrix_rank(w)}")

# %% [markdown]
# ### Exercise 2.5: Convert a tanh network to a sigmoid network (core)
#
# Take any network with one hidden layer of tanh units. Use $\tanh z = 2\sigma(2z) - 1$ to build a sigmoid network of
# the same size that computes the same function. Test your method on `random_layers([3, 5, 2], seed=0)`. If the two
# kinds of network can represent the same functions, why might the choice between them still matter?

# %% tags=["exercise"]
# your experiment here

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Double $W^{(1)}$ and $\mathbf{b}^{(1)}$, so that the sigmoid units output $\mathbf{a} = \sigma(2\mathbf{z})$. The
# outputs of the tanh units were $2\mathbf{a} - \mathbf{1}$, where $\mathbf{1}$ is a vector of ones. So the network's
# output must be
#
# $$
# \begin{aligned}
# &W^{(2)}(2\mathbf{a} - \mathbf{1}) + \mathbf{b}^{(2)} \\
# &\quad = 2W^{(2)}\mathbf{a} + \big(\mathbf{b}^{(2)} - W^{(2)}\mathbf{1}\big).
# \end{aligned}
# $$
#
# Therefore we also double the output weights. From each output bias, we subtract the sum of that unit's original
# weights.
#
# The two networks compute the same function, but they have different parameters and different gradients. So they learn
# differently, even with the same learning rate. We choose an activation function mainly for how well the network
# trains.
#
# </details>

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
tanh_net = random_layers([3, 5, 2], seed=0)
(w1, b1), (w2, b2) = tanh_net
sigmoid_net = [(2 * w1, 2 * b1), (2 * w2, b2 - w2.sum(axis=1))]

x = np.random.default_rng(1).normal(size=(100, 3))
tanh_output = forward(tanh_net, x, np.tanh)
sigmoid_output = forward(sigmoid_net, x, sigmoid)
error = np.abs(tanh_output - sigmoid_output).max()
print(f"largest difference between the outputs ≈ {error:.1e}")

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell", "claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("tanh network against sigmoid network", error, high=1e-12)

# %% [markdown]
# ### Exercise 2.6: Linear interpolation with ReLU (challenge)
#
# Joining points with straight segments is called linear interpolation, and a shallow ReLU network can do it exactly.
# Write `interpolate(xs, ys)`. It takes the coordinates of $m + 1$ points, as two arrays of shape `(m + 1,)`. The values
# in `xs` are increasing, but not always equally spaced. It returns the layers of a network with one hidden layer of at
# most $m$ ReLU units, whose graph joins the points. Only the inputs from `xs[0]` to `xs[-1]` matter.
#
# Then apply it to equally spaced points on `curve`. What happens to the largest error when you double $m$?


# %% tags=["exercise"]
def interpolate(xs, ys):
    # The shapes of w1, b1, w2 and b2 are (m, 1), (m,), (1, m) and (1,).
    return ...  # your [(w1, b1), (w2, b2)]


check("2.6", interpolate)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Give each segment one unit that becomes positive at the segment's left end. Its weight is 1, and its bias is minus
# that position. At the first point, all the units output zero, so the output bias must be `ys[0]`.
#
# A unit stays positive for all larger $x$. So the slope of each segment is the sum of the output weights of its own
# unit and all the earlier units. Each output weight must therefore be the *change* of slope at its point. The first
# output weight is the slope of the first segment.
#
# A straight segment follows both the height and the direction of the curve. The remaining error comes from the
# curvature, and is proportional to the square of the segment's width. So doubling $m$ divides the error by 4. With
# bumps, it divides the error only by 2, and each interval needs two units.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def interpolate_solution(xs, ys):
    slopes = np.diff(ys) / np.diff(xs)
    w1 = np.ones((len(slopes), 1))
    b1 = -xs[:-1]
    w2 = np.diff(slopes, prepend=0).reshape(1, -1)
    b2 = ys[:1]
    return [(w1, b1), (w2, b2)]


check("2.6", interpolate_solution)
x = np.linspace(0, 1, 4001).reshape(-1, 1)
errors = {}
for m in [40, 80]:
    xs = np.linspace(0, 1, m + 1)
    y_hat = forward(interpolate_solution(xs, curve(xs)), x, relu)
    errors[m] = np.abs(y_hat - curve(x)).max()
    print(f"{m} units: largest error ≈ {errors[m]:.4f}")

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell", "claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("error with 40 units over 80", errors[40] / errors[80], 3.8, 4.2)
