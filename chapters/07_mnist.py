# %% [markdown] slides=[{"text": ["MNIST, a dataset", "The task is"], "title": "How well can an MLP read handwriting?"}] tags=["slide"]
# # Handwritten digits: MNIST
#
# How well can an MLP read handwriting, and which mistakes does it make? MNIST, a dataset of 70,000 handwritten digits,
# has been a standard first test for networks since the 1990s. The task is *image classification*: given an image,
# predict which of the ten digits it shows.
#
# We start with a complete program in plain PyTorch that you can copy and use. Then we study its data and its mistakes,
# as you should for any classifier. After that we find five faults in a popular tutorial program, and we finish with a
# better recipe.
#
# **You will be able to** write an image classifier in an empty file, save and load a model, read a confusion matrix,
# compute precision and recall, and train an MLP that classifies more than 98% of the test digits correctly.
#
# **Builds on** [chapter 5](05_loss_functions.ipynb) for cross-entropy and [chapter 6](06_training_in_pytorch.ipynb) for
# the training loop. **Time:** about 80 minutes to read, one or two minutes to run. "Going deeper" adds about 5 minutes,
# and the exercises about 75.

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
from mlpcourse.datasets import mnist_root

plots.use_style()

# %% [markdown]
# ## A complete MNIST program
#
# The program below loads the data, trains a 784-256-10 network, saves the best weights, tests them, and classifies one
# image. You know most of it from chapter 6, including the functions `train_one_epoch` and `evaluate`. The following
# sections explain the new parts.
#
# **To run it outside this book,** copy the cell into a file such as `train_mnist.py`, and change the line
# `root = mnist_root()` to `root = "data"`. Then run `python train_mnist.py`. On the first run, torchvision downloads
# MNIST into the folder `data`. The program needs only the packages `torch` and `torchvision`. Here, `mnist_root()`
# gives the folder that holds the course's copy of MNIST, so nothing is downloaded. The trained weights are saved in the
# same folder.

# %% slides=[{"lines": ["# 1. The", "test_loader = DataLoader(test_set,"], "title": "Load the data, and hold out a validation set"}, {"lines": ["# 2. The", "optimizer = torch.optim.Adam(model.parameters(),"], "title": "Choose the model, the loss function and the optimizer"}] tags=["slide"]
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, random_split
from torchvision import datasets, transforms

root = mnist_root()  # in your own file, write: root = "data"
weights_path = Path(root) / "mnist_mlp.pt"
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)

# 1. The data: training, validation and test sets.
transform = transforms.ToTensor()  # scales the pixels to the range 0 to 1
full_set = datasets.MNIST(root, train=True, download=True, transform=transform)
test_set = datasets.MNIST(root, train=False, download=True, transform=transform)
train_set, valid_set = random_split(full_set, [50_000, 10_000])

train_loader = DataLoader(train_set, batch_size=128, shuffle=True)
valid_loader = DataLoader(valid_set, batch_size=1000)
test_loader = DataLoader(test_set, batch_size=1000)

# 2. The model, the loss function and the optimizer.
model = nn.Sequential(
    nn.Flatten(),  # (batch size, 1, 28, 28) -> (batch size, 784)
    nn.Linear(784, 256),
    nn.ReLU(),
    nn.Linear(256, 10),  # one logit for each digit
).to(device)
loss_fn = nn.CrossEntropyLoss()
optimizer = torch.optim.Adam(model.parameters(), lr=0.002)


# 3. One epoch of training, and evaluation.
def train_one_epoch(model, loader, loss_fn, optimizer):
    model.train()
    total_loss, correct, count = 0.0, 0, 0
    for x, y in loader:
        x, y = x.to(device), y.to(device)
        optimizer.zero_grad()
        logits = model(x)
        loss = loss_fn(logits, y)
        loss.backward()
        optimizer.step()
        total_loss += loss.item() * len(y)
        correct += (logits.argmax(dim=1) == y).sum().item()
        count += len(y)
    return total_loss / count, correct / count


def evaluate(model, loader, loss_fn):
    model.eval()
    total_loss, correct, count = 0.0, 0, 0
    with torch.no_grad():
        for x, y in loader:
            x, y = x.to(device), y.to(device)
            logits = model(x)
            total_loss += loss_fn(logits, y).item() * len(y)
            correct += (logits.argmax(dim=1) == y).sum().item()
            count += len(y)
    return total_loss / count, correct / count


# 4. Train, and save the weights whenever the validation loss improves.
history, best_loss = [], float("inf")
for epoch in range(1, 9):
    train_loss, train_acc = train_one_epoch(
        model, train_loader, loss_fn, optimizer
    )
    valid_loss, valid_acc = evaluate(model, valid_loader, loss_fn)
    history.append((train_loss, valid_loss, train_acc, valid_acc))
    print(
        f"epoch {epoch}: train loss ≈ {train_loss:.3f}, "
        f"valid loss ≈ {valid_loss:.3f}, valid accuracy ≈ {valid_acc:.2%}"
    )
    if valid_loss < best_loss:
        best_loss = valid_loss
        torch.save(model.state_dict(), weights_path)

# 5. Load the best weights, and test them.
model.load_state_dict(torch.load(weights_path, map_location=device))
test_loss, test_acc = evaluate(model, test_loader, loss_fn)
print(f"test accuracy ≈ {test_acc:.2%}")

# 6. Inference: classify one image.
image, label = test_set[0]
model.eval()
with torch.no_grad():
    logits = model(image.unsqueeze(0).to(device))  # a batch of one image
probability, digit = logits.softmax(dim=1).max(dim=1)
print(f"label {label}, prediction {digit.item()}")
print(f"probability of the prediction ≈ {probability.item():.1%}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("test accuracy", test_acc, 0.97, 0.984)
    claim("probability of the prediction", probability, 0.99, 1)

# %% [markdown]
# After eight passes through the training set, the network classifies more than 97% of the test digits correctly. These
# digits were written by people whose handwriting it has never seen.
#
# ## The MNIST dataset
#
# ### Loading images with torchvision
#
# The torchvision library has a `Dataset` class for each of the well-known image datasets. `train=True` selects MNIST's
# 60,000 training images, and `train=False` selects its 10,000 test images. A **transform** is a function that the
# dataset applies to each image when the image is fetched. Let us look at one example and one batch.

# %%
image, label = full_set[0]
x_batch, y_batch = next(iter(train_loader))

print("one image:", tuple(image.shape), image.dtype, " label:", label)
print("pixel values: from", image.min().item(), "to", image.max().item())
print("one batch:", tuple(x_batch.shape), " labels:", tuple(y_batch.shape))

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Digits differ in slant, thickness and style"}] tags=["hide-input", "slide"]
# @title Show four examples of each digit
examples = [full_set.data[full_set.targets == c][:4] for c in range(10)]
plots.images(torch.stack(examples, dim=1).flatten(0, 1))
plots.show(
    "Four handwritten examples of each digit from 0 to 9. They differ in "
    "slant, thickness and style."
)

# %% [markdown]
# The digits differ in slant, thickness and style. But the makers of MNIST have done some work for us: each digit is
# scaled to fit a box of 20 by 20 pixels, and its centre of mass is in the middle of the image.
#
# A batch of images has the shape (batch size, channels, height, width). A grey image has one **channel**, and a colour
# image has three: red, green and blue. The files store each pixel as a whole number, from 0 for blank paper to 255 for
# full ink. `ToTensor` converts these to `float32` and divides them by 255, because networks train best on inputs whose
# size is about 1 or less.
#
# You will see two variations in other programs. Some add `transforms.Normalize`, which subtracts a mean and divides by
# a standard deviation, and they join the two transforms with `transforms.Compose`. Newer programs replace `ToTensor`
# with `v2.ToImage()` followed by `v2.ToDtype(torch.float32, scale=True)`, which gives the same values up to rounding.
#
# ### Flattening an image
#
# A fully connected layer takes a vector, so the model starts with `nn.Flatten`. To **flatten** an image, we put its
# rows one after another. The pixel in row $r$ and column $c$, both counted from 0, becomes feature number $28r + c$.
# There are $28 \times 28 = 784$ features.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Flattening turns an image into 784 features"}] tags=["hide-input", "slide"]
# @title Show an image and its flattened vector
fig, (left, right) = plt.subplots(
    1, 2, figsize=(7.4, 2.7), width_ratios=[1, 2.4]
)
left.imshow(image[0], cmap="gray_r")
outline = {"fill": False, "color": plots.ORANGE, "lw": 1.5}
left.add_patch(plt.Rectangle((-0.4, 13.5), 27.8, 1, **outline))
left.set(xlabel="column", ylabel="row", title="The image")
left.set(xticks=[0, 14, 27], yticks=[0, 14, 27])
right.axvspan(14 * 28, 15 * 28, color=plots.ORANGE, alpha=0.35, lw=0)
right.fill_between(range(784), image.ravel(), step="mid", color=plots.INK, lw=0)
right.set(xlabel="feature number", ylabel="value", title="The flattened vector")
right.set(xlim=(0, 783), ylim=(0, 1.05))
plots.show(
    "A handwritten 5 beside its 784 pixel values in a line, with one row of "
    "the image marked in both."
)

# %% [markdown]
# The marked row of the image becomes the marked part of the vector. Two pixels that touch vertically are now 28 places
# apart. The network is not told which pixels are neighbours, so it must learn about strokes and loops from the examples
# alone.
#
# ### The validation set
#
# MNIST has no validation set of its own, so the program takes 10,000 of the training images
# [for that purpose](06_training_in_pytorch.ipynb#Training,-validation-and-test-sets). This is called *hold-out
# validation*.
#
# A torchvision dataset converts each image again in every epoch. MNIST is small enough to convert once and keep in
# memory, which will make our later experiments faster. The attribute `data` holds the raw pixels, *without* the
# transform, so we must divide by 255 ourselves. We use the same split as the program. We also flatten the images now,
# with `flatten(1)`, which keeps the batch dimension and joins the others. Our network still accepts them, because
# `nn.Flatten` does not change a batch that is already flat.

# %%
x_full, y_full = full_set.data.flatten(1) / 255, full_set.targets
x_train, y_train = x_full[train_set.indices], y_full[train_set.indices]
x_valid, y_valid = x_full[valid_set.indices], y_full[valid_set.indices]

print("shapes:", tuple(x_train.shape), tuple(x_valid.shape))
print("same pixels as ToTensor:", torch.equal(x_full[0], image.flatten()))
print("training images of each digit:")
print(y_train.bincount().tolist())

# %% [markdown] slides=[{"text": ["To answer that,", "Ours has no", "It computes ten", "Predict."]}] tags=["slide"]
# The ten classes have nearly the same size. A model that always predicts 1, the most common digit, has an accuracy of
# only about 11%. So accuracy is a fair summary here. [Chapter 8](08_spambase.ipynb#Evaluating-a-binary-classifier)
# shows a case where it is not enough.
#
# Later chapters get such tensors from `mlpcourse.mnist()`, which uses the last 10,000 training images for validation.
#
# ## A linear baseline
#
# Is 97% good? To answer that, we need a **baseline**: a simple model that a more complex one must beat. In a new
# project, train the baseline first. Ours has no hidden layer. It computes ten logits,
# $\mathbf{z} = W\mathbf{x} + \mathbf{b}$, and is trained with cross-entropy. This is logistic regression for several
# classes, also called **softmax regression**.
#
# **Predict.** Each logit is only a weighted sum of the pixels. Will the accuracy be nearer to 50%, 75% or 90%?

# %% slides=[{"show": ["output"], "text": ["So on MNIST,", "The linear model makes"], "title": "A linear baseline is already above 90%"}] tags=["slide"]
from torch.utils.data import TensorDataset

train_tensors = TensorDataset(x_train, y_train)
fast_train_loader = DataLoader(train_tensors, batch_size=256, shuffle=True)
fast_valid_loader = DataLoader(TensorDataset(x_valid, y_valid), batch_size=1000)

torch.manual_seed(0)
linear = nn.Linear(784, 10).to(device)
optimizer = torch.optim.SGD(linear.parameters(), lr=0.3)
for _ in range(10):
    train_one_epoch(linear, fast_train_loader, loss_fn, optimizer)

_, linear_acc = evaluate(linear, fast_valid_loader, loss_fn)
_, network_acc = evaluate(model, fast_valid_loader, loss_fn)
print(f"validation accuracy, linear model ≈ {linear_acc:.2%}")
print(f"validation accuracy, 784-256-10   ≈ {network_acc:.2%}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("accuracy of the linear model", linear_acc, 0.905, 0.925)
    claim(
        "ratio of the error rates", (1 - linear_acc) / (1 - network_acc), 3, 4.5
    )

# %% [markdown]
# The linear model is already above 90%. So on MNIST, 90% is not a good result for a network. Accuracies that are close
# to 100% are easier to compare as **error rates**, which are 100% minus the accuracy. The linear model makes more than
# three times as many mistakes as our network.
#
# Each row of $W$ has one weight for each pixel, so we can reshape it to 28 by 28 and show it as an image.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The linear model learns one template for each digit"}] tags=["hide-input", "slide"]
# @title Show the linear model's weights as images
plots.images(linear.weight, titles=range(10), signed=True)
plots.show(
    "The linear model's ten weight vectors as images. Each is a blurred "
    "template of its digit."
)

# %% [markdown]
# Ink on an orange pixel increases that digit's logit, and ink on a blue pixel decreases it. The model has learned one
# template for each digit. For example, a 0 is a ring with no ink in the middle, and a 1 is a stroke in the middle with
# no ink beside it.
#
# This also shows the model's limit. The effect of one pixel does not depend on the other pixels. So the model cannot
# learn a rule such as "ink here suggests a 9, but only if the loop above it is closed". We met this problem
# [with XOR](01_perceptron.ipynb#The-XOR-problem), and the solution is again a hidden layer.
#
# ## Reading the training curves
#
# We now return to our network. Here are the scores that the program recorded in `history`.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The validation loss stops falling before the training loss"}] tags=["hide-input", "slide"]
# @title Plot the loss and the accuracy by epoch
from matplotlib.ticker import MaxNLocator, PercentFormatter

curves, numbers = np.transpose(history), np.arange(1, len(history) + 1)
fig, (left, right) = plt.subplots(1, 2, figsize=(7.6, 3.2))
for ax, (on_train, on_valid) in [(left, curves[:2]), (right, curves[2:])]:
    ax.plot(numbers, on_train, ".-", label="training")
    ax.plot(numbers, on_valid, ".--", label="validation")
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    ax.grid(axis="y")
    ax.legend()
left.set(xlabel="epoch", ylabel="loss")
right.set(xlabel="epoch", ylabel="accuracy")
right.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
best = np.argmin(curves[1])
left.scatter(best + 1, best_loss, 110, facecolor="none", edgecolor=plots.INK)
left.text(best + 1, best_loss + 0.018, "saved", ha="center")
left.set_ylim(bottom=0)
plots.show(
    "The training loss keeps falling, while the validation loss becomes flat. "
    "The epoch with the lowest validation loss is circled."
)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("validation leads in epoch 1", history[0][1] < history[0][0])
    claim("the training loss keeps falling", np.diff(curves[0]) < 0)
    claim(
        "late validation losses over the best",
        curves[1, 4:] / best_loss,
        1,
        1.3,
    )
    claim(
        "last validation loss over training loss",
        history[-1][1] / history[-1][0],
        2.5,
    )

# %% [markdown]
# In the first epoch, the validation scores are better than the training scores. This is normal, because the training
# scores are averaged over the epoch, and they include the first batches, when the model knew nothing.
#
# Later the training loss keeps falling, but the validation loss stops improving. The network has started to
# [overfit](06_training_in_pytorch.ipynb#Underfitting-and-overfitting), so more epochs would help little. This is why
# the program keeps the weights with the lowest validation loss, which may not be the last ones.
#
# ## Saving and loading a model
#
# A model's **state dict** is a dictionary from the name of each parameter to its tensor. The program saved it with
# `torch.save(model.state_dict(), path)`. The file contains only names and numbers, and no code. So to use it in another
# program, first build the same architecture, and then copy the numbers into it with `load_state_dict`.

# %% slides=[{"lines": ["restored = nn.Sequential(", "restored.eval()"], "text": ["A model's state", "The program saved", "So to use"], "title": "Save the state dict, and load it into the same layers"}] tags=["slide"]
state_dict = torch.load(weights_path, map_location=device)
for name, tensor in state_dict.items():
    print(f"{name:9} {tuple(tensor.shape)}")

restored = nn.Sequential(
    nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10)
).to(device)
restored.load_state_dict(state_dict)
restored.eval()

x_batch = x_batch.to(device)
with torch.no_grad():
    print("same outputs:", torch.equal(restored(x_batch), model(x_batch)))

# %% [markdown] slides=[{"text": ["The test set", "Another 10,000 images", "\\text{standard error} =", "A 95% confidence"], "title": "A test accuracy is only an estimate"}] tags=["slide"]
# The names come from the positions of the layers in the `Sequential`. Layers 0 and 2 have no parameters. `map_location`
# lets you load weights on a different device from the one that saved them.
#
# The file does not record the activation function, or that the pixels were divided by 255. If we had built `restored`
# with tanh, it would have loaded without an error and given different outputs. So always check a restored model on
# inputs whose outputs you know.
#
# To continue training later, also save `optimizer.state_dict()` and the number of the epoch. Such a file is called a
# **checkpoint**. The course also has `mlpcourse.save` and `mlpcourse.load`, which store a description of the layers
# together with the state dict.
#
# ## Inference
#
# Using a trained model to make predictions is called **inference**. Part 6 of the program shows the four steps.
#
# 1. Prepare the input in exactly the same way as the training data.
# 2. Add a batch dimension with `unsqueeze(0)`, because the model expects a batch.
# 3. Run the model in evaluation mode, under `torch.no_grad()`. Some programs use the similar `torch.inference_mode()`.
# 4. Take the class with the largest logit. If you also want probabilities, apply the softmax. The program then uses
#    `max(dim=1)`, which returns two tensors: the largest value in each row, and its position.
#
# ## How precise is the test accuracy?
#
# The test set is a sample. Another 10,000 images would give a slightly different accuracy, and we can estimate by how
# much.
#
# Give each image a score of 1 if it is classified correctly, and 0 if not. The accuracy $a$ is the mean of this score.
# With probability $a$ the score is 1, and its squared distance from the mean is $(1 - a)^2$. Otherwise the score is 0,
# and its squared distance is $a^2$. So its variance is $a(1 - a)^2 + (1 - a)a^2 = a(1 - a)$. The mean of $n$
# independent scores has a variance that is $n$ times smaller. Its standard deviation is the standard error of the
# accuracy:
#
# $$
# \text{standard error} = \sqrt{\frac{a(1 - a)}{n}}.
# $$
#
# A 95% confidence interval (CI) extends about 1.96 standard errors to each side of the measured accuracy.
# ([Chapter 2](02_hidden_layers.ipynb#Confidence-intervals) rounded this factor to 2.)


# %%
def print_with_interval(a, n):
    margin = 1.96 * (a * (1 - a) / n) ** 0.5
    print(
        f"test accuracy ≈ {a:.2%} "
        f"(95% CI ≈ {a - margin:.2%} to ≈ {a + margin:.2%})"
    )


print_with_interval(test_acc, len(test_set))

# %% [markdown] slides=[{"text": ["A confusion matrix", "Predict."]}] tags=["slide"]
# The interval extends about 0.3 percentage points to each side. The last decimal place of an MNIST accuracy stands for
# a single image, and it means very little. Note that this interval covers only the choice of test images. Training with
# another seed would also change the result.
#
# ## Error analysis
#
# One number cannot tell us what kinds of mistake a model makes. Studying the mistakes is called **error analysis**. We
# do it on the validation set, because what we find may lead us to change the model, and the test set must not influence
# such choices.
#
# ### The confusion matrix
#
# A **confusion matrix** counts the examples for each combination of true class and predicted class. In scikit-learn,
# `confusion_matrix(y_true, y_pred)` gives one row for each true class and one column for each predicted class.
#
# **Predict.** Which pairs of digits will the model confuse most often?

# %%
from sklearn.metrics import confusion_matrix

model.eval()
with torch.no_grad():
    valid_logits = model(x_valid.to(device)).cpu()
predicted = valid_logits.argmax(dim=1)

matrix = confusion_matrix(y_valid, predicted)

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the confusion matrix
import seaborn as sns

# Colour only the mistakes. On a scale that included the diagonal, they would
# all look white.
mistakes = matrix - np.diag(matrix.diagonal())
counts = np.where(matrix > 0, matrix.astype(str), "")
fig, ax = plt.subplots(figsize=(5.8, 4.6))
sns.heatmap(mistakes, annot=counts, fmt="", cmap="Oranges", linewidths=0.5)
ax.collections[0].colorbar.set_ticks(MaxNLocator(5, integer=True))
ax.set(xlabel="predicted digit", ylabel="true digit")
ax.tick_params(length=0, labelrotation=0)
ax.collections[0].colorbar.set_label("mistakes")
plots.show(
    "The confusion matrix of the validation set. A few cells hold many of the "
    "mistakes."
)

# %% [markdown]
# The diagonal counts the correct predictions, and every other cell counts one kind of mistake. Only the mistakes are
# coloured. A row shows how the images of one digit were classified. A column shows which digits received one
# prediction.
#
# The mistakes are not spread evenly. Most cells have very few, and a few dark cells have many. The next figure takes
# the four darkest cells, starting with the darkest, and shows some of their images.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The model confuses digits that share most of their strokes"}] tags=["hide-input", "slide"]
# @title Show examples of the four most common mistakes
fig, panels = plt.subplots(4, 1, figsize=(6.4, 2.9))
darkest = np.argsort(-mistakes, axis=None, kind="stable")[:4]
for ax, cell in zip(panels, darkest):
    true, answer = divmod(int(cell), 10)
    plots.images(x_valid[(y_valid == true) & (predicted == answer)][:7], ax=ax)
    title = f"{true} predicted as {answer}\n{mistakes[true, answer]} times"
    ax.text(-0.2, 0.5, title, ha="right", va="center")
    ax.set_xlim(0, 7.6)
plots.show("Examples from the four cells of the matrix with the most mistakes.")

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    by_pair = np.triu(mistakes + mistakes.T)
    usual = by_pair[4, 9] + by_pair[7, 9] + by_pair[3, 5] + by_pair[3, 8]
    claim("share of the four named pairs", usual / by_pair.sum(), 0.2, 0.45)
    claim(
        "median count of a mistake",
        np.median(mistakes[~np.eye(10, dtype=bool)]),
        0,
        3,
    )
    claim("count in the darkest cell", mistakes.max(), low=10)

# %% [markdown] slides=[{"text": ["Write M_{jk} for", "\\begin{aligned} \\text{precision}_c &=", "Precision answers the", "Recall answers the"], "title": "Precision uses a column, and recall uses a row"}] tags=["slide"]
# The first row shows the model's most common mistake. The model confuses digits that share most of their strokes. For
# example, a 3 is like the right half of an 8, and a 4 differs from a 9 mainly at the top. Two other common pairs in the
# matrix are 3 and 5, and 7 and 9. There are 45 pairs of digits, but the four pairs just named account for more than a
# fifth of the mistakes. The counts are small, so another seed can change which cells are the darkest.
#
# ### Precision and recall
#
# Write $M_{jk}$ for the number of images of digit $j$ that were classified as $k$. We can divide the diagonal entry of
# a class $c$ by the sum of its column, or by the sum of its row:
#
# $$
# \begin{aligned}
# \text{precision}_c &= \frac{M_{cc}}{\sum_j M_{jc}}, \\
# \text{recall}_c &= \frac{M_{cc}}{\sum_k M_{ck}}.
# \end{aligned}
# $$
#
# **Precision** answers the question: when the model predicts 9, how often is it correct? **Recall** answers the
# question: of all the real 9s, what fraction does the model find? We need both. A model that predicts 9 for every image
# has a recall of 100% for that digit, but a precision of only about 10%.

# %%
from sklearn.metrics import precision_score, recall_score

precision = precision_score(y_valid, predicted, average=None)  # one per class
recall = recall_score(y_valid, predicted, average=None)

print("digit  precision    recall")
for c in range(10):
    print(f"{c:5}    ≈ {precision[c]:5.1%}   ≈ {recall[c]:5.1%}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim(
        "lowest precision and recall",
        [precision.min(), recall.min()],
        0.92,
        0.98,
    )
    claim("recall of 1", recall[1], 0.98, 1)
    claim(
        "interval of a recall",
        1.96 * np.sqrt(network_acc * (1 - network_acc) / 1000),
        0.008,
        0.012,
    )
    claim(
        "interval of the test accuracy",
        1.96 * np.sqrt(test_acc * (1 - test_acc) / 1e4),
        0.0025,
        0.0035,
    )

# %% [markdown]
# All the values are high, so the model does not fail on any one digit. That is the main thing to check, because a good
# overall accuracy can hide a class that the model never finds. The digit 1 is among the easiest. But each value comes
# from only about 1,000 images, so its confidence interval extends about one percentage point to each side. We should
# not rank all ten digits from this table.
#
# Papers often report the mean of the ten values, called the *macro average*. scikit-learn's `classification_report`
# prints a table like ours, with the averages.
#
# ### The worst mistakes
#
# We learn most from the mistakes that the model made with high confidence. To find them, we compute the loss of each
# image separately, with `reduction="none"`, and take the highest losses.

# %% slides=[{"show": ["figure"], "title": "Some of the worst mistakes are unclear to a person too"}] tags=["slide"]
losses = nn.functional.cross_entropy(valid_logits, y_valid, reduction="none")
worst = losses.topk(30).indices

titles = [f"{y_valid[i]} as {predicted[i]}" for i in worst]
plots.images(x_valid[worst], titles=titles)
plots.show("Thirty misclassified digits, with their labels and predictions.")

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("all thirty are mistakes", predicted[worst] != y_valid[worst])
    claim("probability of the true class", (-losses[worst]).exp(), 0, 0.02)

# %% [markdown]
# A title such as "4 as 9" means that the label is 4 and the prediction is 9. Try to read the digits yourself. Some are
# so unclear that you may agree with the model, and a few of MNIST's labels are known to be wrong. Others are clear to a
# person, but they have an unusual slant or shape. A better method could classify those correctly, and
# [chapter 14](14_faster_and_better.ipynb#Data-augmentation) develops one.
#
# ## Visualizing the first layer
#
# Each hidden unit has one weight for each pixel, so we can show it as an image, as we did for the linear model. There
# are 256 units. We show the 24 that affect the logits most: those whose activations vary widely and whose outgoing
# weights are large. A weight on a pixel that is almost always blank has little effect, so we multiply each weight by
# the standard deviation of its pixel.

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Hidden units detect strokes, not whole digits"}] tags=["hide-input", "slide"]
# @title Show the weights of 24 hidden units
with torch.no_grad():
    hidden = model[:3](x_valid.to(device))
    influence = hidden.std(dim=0) * model[3].weight.norm(dim=0)
    unit_weights = model[1].weight[influence.topk(24).indices].cpu()

fig, ax = plt.subplots(figsize=(7.2, 2.8))
plots.images(unit_weights * x_train.std(dim=0), columns=8, signed=True, ax=ax)
plots.show(
    "The weights of 24 hidden units as images. They show strokes and patches, "
    "and not whole digits."
)

# %% [markdown]
# These are not templates of whole digits. Many units respond to a short stroke at one position and angle. Ink on the
# orange pixels increases the unit's activation, and ink on the blue pixels decreases it. Other units have no pattern
# that we can name. The output layer combines all these features to recognize a digit.
#
# The strokes are continuous because neighbouring pixels usually have ink together, so their weights receive similar
# gradients. But each unit detects its stroke at only one position. Exercise 7.6 shows what happens when a digit moves.
#
# ## A common recipe and its five faults
#
# Faults in a training program rarely cause an error message. The following recipe is common in tutorials. It trains a
# 784-100-10 network for 500 epochs, and its reported accuracy is 96.20%. We run it as described, but for only 12
# epochs. It makes its own validation set from 33% of the images, with scikit-learn's `train_test_split`.
#
# **Predict.** Compare it with our first program. How many faults can you find before you read on?

# %% slides=[{"lines": ["x_raw, y_raw =", "optimizer = torch.optim.Adam(recipe_model.parameters(),"], "text": ["Compare it with"]}] tags=["slide"]
import io

from sklearn.model_selection import train_test_split

x_raw, y_raw = full_set.data.flatten(1).float(), full_set.targets
x_tr, x_val, y_tr, y_val = train_test_split(
    x_raw, y_raw, test_size=0.33, random_state=23
)
loader = DataLoader(TensorDataset(x_tr, y_tr), batch_size=256, shuffle=True)

torch.manual_seed(0)
recipe_model = nn.Sequential(
    nn.Linear(784, 100), nn.Sigmoid(), nn.Linear(100, 10), nn.Sigmoid()
)
optimizer = torch.optim.Adam(recipe_model.parameters(), lr=0.001)
for _ in range(12):
    for x, y in loader:
        optimizer.zero_grad()
        loss_fn(recipe_model(x), y).backward()
        optimizer.step()

batch_losses, batch_accuracies = [], []
with torch.no_grad():
    for x, y in DataLoader(TensorDataset(x_val, y_val), batch_size=256):
        outputs = recipe_model(x)
        batch_losses.append(loss_fn(outputs, y).item())
        batch_accuracies.append((outputs.argmax(1) == y).double().mean().item())
    y_pred = recipe_model(x_val).argmax(dim=1)
print(f"validation loss ≈ {np.mean(batch_losses):.3f}")
print(f"validation accuracy ≈ {np.mean(batch_accuracies):.2%}")

recipe_matrix = confusion_matrix(y_pred, y_val)  # rows: true digits
recipe_file = io.BytesIO()  # a file in memory, in place of one on the disk
torch.save(recipe_model, recipe_file)

# %% [markdown] slides=[{"text": ["The network is", "Two faults harm"], "title": "The recipe has five faults"}] tags=["slide"]
# The program runs, and its accuracy may look acceptable. But our earlier results give us two warnings. The network is
# hardly better than the linear baseline, and its loss is more than ten times that of our first network. Two faults harm
# the training, and three more are in the code that reports and saves the results.
#
# ### Unscaled inputs
#
# The recipe takes its pixels from `full_set.data`, which bypasses the transform, and it does not divide them by 255. It
# is an easy mistake to make, because the dataset *was* created with `ToTensor`.
#
# The network could still compute the same function, if its first layer's weights were 255 times smaller. But PyTorch's
# initialization and the usual learning rates are designed for inputs of size about 1. With unscaled inputs, the
# weighted sums are 255 times too large from the start. We can see the effect on a new hidden layer, before any
# training. We also look at the trained hidden layer, `recipe_model[:2]`, which is the first two modules of the recipe's
# network.

# %%
torch.manual_seed(0)
hidden_layer = nn.Sequential(nn.Linear(784, 100), nn.Sigmoid())
with torch.no_grad():
    activations = {
        "pixels 0 to 255": hidden_layer(x_val),
        "pixels 0 to 1": hidden_layer(x_val / 255),
        "pixels 0 to 255, trained": recipe_model[:2](x_val),
    }

saturated = {}
for name, a in activations.items():
    saturated[name] = ((a < 0.01) | (a > 0.99)).float().mean()
    print(f"{name:24} within 0.01 of 0 or 1 ≈ {saturated[name]:.1%}")

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Unscaled pixels saturate the sigmoid units"}] tags=["hide-input", "slide"]
# @title Plot the histograms of the hidden activations
fig, panels = plt.subplots(1, 2, figsize=(7.2, 2.8), sharey=True)
for ax, (name, a) in zip(panels, activations.items()):
    centres = np.linspace(0.025, 0.975, 20)
    ax.bar(centres, a.histc(20, 0, 1) / a.numel(), width=0.045)
    ax.set(xlabel="activation before training", title=name.capitalize())
panels[0].set_ylabel("share of the activations")
panels[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
plots.show(
    "Histograms of the hidden activations. With unscaled pixels they are at 0 "
    "or 1. With scaled pixels they are near one half."
)

# %% [markdown] slides=[{"text": ["To measure the", "Predict."]}] tags=["slide"]
# With unscaled pixels, most activations are almost 0 or 1, and training makes this worse. The units are saturated: they
# are on the flat ends of the sigmoid, where its derivative is below 0.01. Backpropagation
# [multiplies by this derivative](03_backpropagation.ipynb#Errors-of-a-hidden-layer), so each image gives a useful
# gradient to very few units. With scaled pixels, the units start in the middle of the sigmoid, where the derivative is
# largest.
#
# ### A sigmoid before the cross-entropy loss
#
# `nn.CrossEntropyLoss` expects logits, but the recipe gives it values between 0 and 1.
# [Chapter 5](05_loss_functions.ipynb#The-loss-floor:-a-sigmoid-or-softmax-before-cross-entropy) showed that with ten
# classes, the loss then cannot fall below $\ln(1 + 9/e) = 1.461$. This explains the high loss. The accuracy suffers
# less, because the sigmoid does not change which output is the largest. But learning is slower, because the gradient
# must pass through this sigmoid too.
#
# ### What the two training faults cost
#
# To measure the two faults, we train all four combinations, each with five seeds. We have already written this loop, so
# we use [the helpers of chapter 6](06_training_in_pytorch.ipynb#The-same-loop-as-a-function): `mlp` builds a network,
# and `fit_many` trains a list of networks. `accuracy` scores a model on a pair `(x, y)`.
#
# **Predict.** Will fixing both faults gain more or less than the sum of the two separate gains?

# %%
from mlpcourse import accuracy, difference, fit_many, mlp


def run_recipe(divisor, last_sigmoid):
    """Return the validation accuracy in percent, for each of five seeds."""
    models = [
        mlp([784, 100, 10], activation=nn.Sigmoid, seed=s) for s in range(5)
    ]
    if last_sigmoid:
        models = [model.append(nn.Sigmoid()) for model in models]
    train, valid = (x_tr / divisor, y_tr), (x_val / divisor, y_val)
    fit_many(models, train, epochs=12, batch_size=256, lr=0.001, seed=0)
    return np.array([100 * accuracy(model, valid) for model in models])


def print_gain(name, after, before):
    mean, low, high = difference(after, before)
    print(f"{name:26} ≈ {mean:5.2f} (95% CI ≈ {low:.2f} to ≈ {high:.2f})")


scores = {
    "original recipe": run_recipe(1, last_sigmoid=True),
    "scaled pixels": run_recipe(255, last_sigmoid=True),
    "no last sigmoid": run_recipe(1, last_sigmoid=False),
    "both fixes": run_recipe(255, last_sigmoid=False),
}
print("gain over the original recipe, in percentage points")
for name in ["scaled pixels", "no last sigmoid", "both fixes"]:
    print_gain(name, scores[name], scores["original recipe"])

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "Both fixes together gain more than the sum"}] tags=["hide-input", "slide"]
# @title Plot the accuracy of each seed
plots.spread(scores, xlabel="validation accuracy after 12 epochs (%)")
plots.show(
    "Accuracy of five seeds for the common recipe. Each fix helps a little, "
    "and both together help much more."
)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("accuracy of the recipe", np.mean(batch_accuracies), 0.918, 0.933)
    claim(
        "its lead over the baseline",
        np.mean(batch_accuracies) - linear_acc,
        0,
        0.02,
    )
    claim("its loss", np.mean(batch_losses), 1.461, 1.57)
    claim("its loss over our network's", np.mean(batch_losses) / best_loss, 10)
    claim("saturated, unscaled", saturated["pixels 0 to 255"], 0.85, 0.95)
    claim("saturated, scaled", saturated["pixels 0 to 1"], 0, 0.001)
    claim("saturated, trained", saturated["pixels 0 to 255, trained"], 0.98, 1)
    original, scaled, unsquashed, fixed = scores.values()
    claim("mean accuracy of the recipe", original.mean(), 92, 93.3)
    claim(
        "scaling, low end of its interval", difference(scaled, original).low, 0
    )
    claim(
        "no sigmoid, low end of its interval",
        difference(unsquashed, original).low,
        0,
    )
    extra = difference(fixed - scaled, unsquashed - original)
    claim("gain beyond the sum, low end of its interval", extra.low, 0)
    claim(
        "mistakes that remain",
        (100 - fixed.mean()) / (100 - original.mean()),
        0.65,
        0.75,
    )

# %% [markdown]
# Each dot is one seed, and the black mark below the dots is their mean with its 95% confidence interval. Runs with the
# same seed have the same initial weights and the same batches, so `difference` subtracts them in pairs.
#
# Each fix helps, since all the intervals of the gains are above zero. Together they help more than the sum of their
# separate gains, and they remove about 30% of the mistakes. So when a program has two faults, each can seem unimportant
# if you fix it alone. The [results page](../book/mnist_results.md) shows longer runs. Even after all its 500 epochs,
# the original recipe is less accurate than the fixed one is after 50.
#
# ### Averaging batch means without weights
#
# The recipe takes the plain mean of the batch accuracies. But its 19,800 validation images form 77 batches of 256 and
# one of 88, so each image in the last batch counts about three times as much as the others. If batch $b$ has $n_b$
# examples and mean $m_b$, the correct mean over all examples is
#
# $$
# \frac{\sum_b n_b m_b}{\sum_b n_b}.
# $$

# %%
correct = (y_pred == y_val).double()
print(f"mean over all images ≈ {correct.mean():.3%}")

plain_means = {}
for batch_size in [256, 19_799]:
    batch_means = [batch.mean() for batch in correct.split(batch_size)]
    plain_means[batch_size] = np.mean(batch_means)
    print(
        f"batch size {batch_size}: plain mean ≈ {plain_means[batch_size]:.3%}"
    )

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim(
        "error with batches of 256",
        abs(plain_means[256] - correct.mean()),
        0,
        0.001,
    )
    claim(
        "error in the extreme case",
        abs(plain_means[19_799] - correct.mean()),
        0.03,
    )

# %% [markdown]
# With batches of 256 the error is tiny, so nobody notices it. In the second, extreme case, the last batch is a single
# image, and it decides half of the result. A score should not depend on the batch size at all. So add up the totals and
# divide once, as `evaluate` does. In
# [chapter 9](09_gradient_accumulation.ipynb#A-common-recipe:-divide-each-loss-by-K), the same mistake changes the
# gradient.
#
# ### Swapped axes in the confusion matrix
#
# The recipe calls `confusion_matrix` with the predictions first, but it treats the rows as the true digits. The
# diagonal stays the same, but every mistake is reversed: "4 predicted as 9" is reported as "9 predicted as 4".
# Precision and recall are exchanged too. There is a simple check, because each row must add up to the size of its
# class.

# %%
class_sizes = y_val.bincount().tolist()
fixed_matrix = confusion_matrix(y_val, y_pred)

print("the rows add up to the class sizes")
print("  predictions first:", recipe_matrix.sum(axis=1).tolist() == class_sizes)
print("  labels first:     ", fixed_matrix.sum(axis=1).tolist() == class_sizes)

# %% [markdown]
# ### Saving the whole model object
#
# The recipe passes the model itself to `torch.save`, and not its state dict. This stores the Python object with
# `pickle`. Loading a pickle can run any code, so it is dangerous to load one from a source that you do not trust. Since
# PyTorch 2.6, `torch.load` by default accepts only tensors and simple types such as dictionaries.

# %%
import pickle

recipe_file.seek(0)  # go back to the start of the file
try:
    torch.load(recipe_file)
except pickle.UnpicklingError as error:
    print("torch.load refused the file:", str(error).split(".")[0])

# %% [markdown] slides=[{"text": ["A larger network,", "A learning-rate schedule", "Regularization means methods", "Weight decay, which", "Label smoothing replaces"], "title": "A better recipe makes three changes"}] tags=["slide"]
# For a file that you trust, you can pass `weights_only=False`. But such a file also stops working if you rename or move
# one of your model's classes. [Save the state dict](#Saving-and-loading-a-model) instead.
#
# ## A better recipe
#
# Our first network overfits after a few epochs, so we cannot improve it just by training for longer. We make three
# changes. Later chapters study them in depth, so here we only describe them briefly.
#
# - **A larger network**, 784-512-256-10, can represent more ways to write a digit.
# - **A learning-rate schedule** changes the learning rate during training. PyTorch's `OneCycleLR` raises it during the
#   first 10% of the updates, and then lowers it smoothly to almost zero. Large steps make fast progress, and the small
#   steps at the end let the weights settle ([chapter 10](10_learning_rate_decay.ipynb#Common-learning-rate-schedules)).
# - **Regularization** means methods that reduce overfitting
#   ([chapter 12](12_generalization.ipynb#Regularization)). We use two. *Weight decay*, which the optimizer
#   `AdamW` provides, shrinks every weight a little at each update. *Label smoothing* replaces the one-hot target by
#   0.91 for the true class and 0.01 for each other class, so the network has no reason to make its logits very large.
#
# The schedule needs one new line in the loop, `scheduler.step()`, after each update. The scheduler sets the learning
# rate, so we do not pass `lr` to the optimizer. We use the faster loaders that we made for the baseline, with training
# batches of 256.

# %%
torch.manual_seed(0)
better = nn.Sequential(
    nn.Flatten(),
    nn.Linear(784, 512),
    nn.ReLU(),
    nn.Linear(512, 256),
    nn.ReLU(),
    nn.Linear(256, 10),
).to(device)
epochs = 15
smoothed_loss_fn = nn.CrossEntropyLoss(label_smoothing=0.1)
optimizer = torch.optim.AdamW(better.parameters(), weight_decay=0.1)
scheduler = torch.optim.lr_scheduler.OneCycleLR(
    optimizer,
    max_lr=0.01,
    total_steps=epochs * len(fast_train_loader),
    pct_start=0.1,  # the fraction of the updates in which the lr rises
    cycle_momentum=False,  # change nothing but the learning rate
)

valid_accuracies = []
for epoch in range(1, epochs + 1):
    better.train()
    for x, y in fast_train_loader:
        x, y = x.to(device), y.to(device)
        optimizer.zero_grad()
        loss = smoothed_loss_fn(better(x), y)
        loss.backward()
        optimizer.step()
        scheduler.step()

    _, valid_acc = evaluate(better, fast_valid_loader, loss_fn)
    valid_accuracies.append(valid_acc)
    if epoch % 3 == 0:
        print(f"epoch {epoch:2}: valid accuracy ≈ {valid_acc:.2%}")

# %% cellView="form" jupyter={"source_hidden": true} slides=[{"show": ["figure"], "title": "The better recipe keeps improving for longer"}] tags=["hide-input", "slide"]
# @title Plot the validation error of the two networks
first_errors = 1 - np.transpose(history)[3]
better_errors = 1 - np.array(valid_accuracies)
fig, ax = plt.subplots(figsize=(6.4, 3.3))
for errors, style, name in [
    (first_errors, ".--", "first program"),
    (better_errors, ".-", "better recipe"),
]:
    ax.plot(range(1, len(errors) + 1), errors, style, label=name)
ax.set(xlabel="epoch", ylabel="validation error rate", ylim=(0, None))
ax.xaxis.set_major_locator(MaxNLocator(8, integer=True))
ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
ax.grid(axis="y")
ax.legend()
plots.show(
    "Validation error by epoch. The better recipe keeps improving in its later "
    "epochs, and ends well below the first program."
)

# %% [markdown]
# In the first few epochs, the two networks have similar error rates. After that, the first program improves very
# little. The better recipe improves for several more epochs while its learning rate falls, and it ends with a much
# lower error rate.
#
# We have chosen this model by its validation accuracy, and we will not change it any more. Now we can test it. This is
# our second look at the test set, but we have made no choice from its results.

# %%
_, better_acc = evaluate(better, test_loader, loss_fn)
print_with_interval(better_acc, len(test_set))

print("mistakes among the 10,000 test images")
print(f"  first program ≈ {10_000 * (1 - test_acc):.0f}")
print(f"  better recipe ≈ {10_000 * (1 - better_acc):.0f}")

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim(
        "early lead of the better recipe",
        np.mean(first_errors[:4] - better_errors[:4]),
        -0.005,
        0.005,
    )
    claim(
        "late fall of its error",
        better_errors[4:7].mean() - better_errors[-1],
        0.004,
    )
    claim("its final lead", first_errors.min() - better_errors[-1], 0.004)
    claim("validation accuracy", valid_acc, 0.982, 0.989)
    claim("test accuracy", better_acc, 0.984, 0.989)
    claim(
        "mistakes over the first program's",
        (1 - better_acc) / (1 - test_acc),
        0.45,
        0.75,
    )
    claim("mistakes over the reported 380", (1 - better_acc) / 0.038, high=0.5)

# %% [markdown]
# The better recipe removes at least a quarter of our first network's mistakes. The common recipe's reported 96.20%
# would mean 380 mistakes in 10,000 images, more than twice as many as this model makes.
#
# ### Lab: draw a digit
#
# This lab contains a 784-512-256-10 network like the one that we just trained. Its training set has 2,000 extra
# images of 1s and 7s, which a program drew. Draw with a mouse, a finger or the arrow keys.
# Your drawing is scaled and centred in the same way as the MNIST images. Each green square is one hidden unit,
# and a stronger colour means a larger activation.
#
# **Predict.** Draw a small digit in a corner, and then choose "left as drawn". Will the network still classify it
# correctly? How confident will it be about an S or a Z, which are not digits?

# %%
from mlpcourse import show_lab

show_lab("digits")  # a still picture; add live=True to play the lab here

# %% [markdown]
# <details><summary>What the lab shows</summary>
#
# When a small digit is centred and scaled, the network classifies it as well as a large one. When it is left as drawn,
# the prediction is usually wrong, because the ink is on pixels that were almost always blank in training. A difference
# between the training data and the data that a model meets later is called **distribution shift**. The test accuracy
# holds only for images that are prepared in the same way as the training images.
#
# Handwriting can cause distribution shift too. In many countries, people write a 1 with an extra stroke at the top.
# MNIST has few such examples, so a network that is trained only on MNIST often classifies them as 4 or 7. That is why
# we added the extra images. If the extra stroke is almost horizontal, the prediction can still be 7.
#
# An S is classified as a 5 and a Z as a 2, about as confidently as real digits. Such inputs are called *out of
# distribution*. The ten probabilities must add up to one, so the network cannot answer "none of these". A low
# probability is a warning, but a high probability does not prove that the prediction is correct.
#
# A clear digit gets a probability of about 0.91, and not 1, because of label smoothing.
#
# </details>

# %% [markdown]
# ## Going deeper: an ablation study
#
# We made three changes at once. Which of them helped? An experiment that adds or removes one part at a time is called
# an **ablation study**. The schedule and the regularization may interact, so we try all four combinations of them.
#
# To keep five seeds of each version quick, we train on only 8,000 images for six epochs. A fair comparison must tune
# each version's learning rate, so we chose each from 0.001, 0.003, 0.01 and 0.03 in an earlier trial, by validation
# accuracy. The course's `cosine(warmup=0.1)` is a schedule of almost the same shape as our `OneCycleLR`. `fit_many`
# creates the optimizers itself, so we use Python's `partial` to set their `weight_decay`.

# %%
from functools import partial

from mlpcourse import cosine


def short_trial(sizes, lr, schedule=None, regularize=False):
    """Return the validation accuracy in percent, for each of five seeds."""
    strength = 0.1 if regularize else 0.0
    models = [mlp(sizes, seed=s) for s in range(5)]
    fit_many(
        models,
        (x_train[:8000], y_train[:8000]),
        epochs=6,
        batch_size=256,
        lr=lr,
        schedule=schedule,
        loss=nn.CrossEntropyLoss(label_smoothing=strength),
        optimizer=partial(torch.optim.AdamW, weight_decay=strength),
        seed=0,
    )
    return [100 * accuracy(model, (x_valid, y_valid)) for model in models]


large, schedule = [784, 512, 256, 10], cosine(warmup=0.1)
trials = {
    "784-256-10": short_trial([784, 256, 10], 0.01),
    "larger": short_trial(large, 0.003),
    "larger + schedule": short_trial(large, 0.01, schedule),
    "larger + regularization": short_trial(large, 0.003, regularize=True),
    "larger + both": short_trial(large, 0.01, schedule, regularize=True),
}
print("gain over 784-256-10, in percentage points")
print_gain("larger", trials["larger"], trials["784-256-10"])
print("gain over the larger network")
for name in ["larger + schedule", "larger + regularization", "larger + both"]:
    print_gain(name, trials[name], trials["larger"])

# %% cellView="form" jupyter={"source_hidden": true} tags=["hide-input"]
# @title Plot the accuracy of each seed
ax = plots.spread(trials, xlabel="validation accuracy, from 8,000 images (%)")
ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 5, 10]))
plots.show(
    "Validation accuracy of five seeds for five versions. A larger network "
    "alone does not help. The two versions with regularization are the best."
)

# %% cellView="form" jupyter={"source_hidden": true} tags=["claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    small, larger, scheduled, regularized, combined = map(
        np.array, trials.values()
    )
    claim(
        "gain from size alone, low end of its interval",
        difference(larger, small).low,
        high=0,
    )
    claim("mean gain from the schedule", difference(scheduled, larger).mean, 0)
    claim(
        "regularization, low end of its interval",
        difference(regularized, larger).low,
        0,
    )
    claim("both, low end of its interval", difference(combined, larger).low, 0)
    claim(
        "both over the first network, low end",
        difference(combined, small).low,
        0,
    )
    claim(
        "schedule added to regularization",
        difference(combined, regularized).mean,
        -0.3,
        0.5,
    )

# %% [markdown]
# In this short trial, a larger network alone brings no clear gain. Regularization clearly improves the larger network,
# and the complete recipe clearly beats the first network. The schedule alone also raises the mean, but five seeds
# measure that gain only roughly. When the network is already regularized, the schedule adds little. So the value of one
# change can depend on which other changes are present.
#
# A short trial is only a guide. With more data and more epochs, the changes may matter in different proportions.
#
# ## Summary
#
# - A complete program loads and splits the data, builds a model, trains it while it checks the validation loss, saves
#   the state dict, and tests once.
# - Compare a network with a baseline. On MNIST, a linear model is already above 90%.
# - Give a test accuracy with its confidence interval. Then study the confusion matrix, the precision and recall of each
#   class, and the mistakes themselves.
# - With a larger network, a learning-rate schedule and regularization, an MLP passes 98%.
#
# Each fault of the common recipe has a quick check.
#
# | Fault | Check | Fix |
# | --- | --- | --- |
# | Unscaled inputs | Print the range of the model's input | Divide by 255 |
# | A sigmoid before cross-entropy | See whether the loss stops near 1.461 | End with a linear layer |
# | Unweighted batch means | Evaluate with another batch size | Add up, then divide once |
# | Swapped axes | Add up the rows of the matrix | Pass the labels first |
# | A pickled model | Load the file and compare outputs | Save the state dict |
#
# To test yourself, close the book and write the first program in an empty file. Then replace `datasets.MNIST` with
# `datasets.FashionMNIST`, which has images of clothes in the same format.
#
# ## Further reading
#
# - LeCun, Bottou, Bengio and Haffner (1998),
#   [Gradient-based learning applied to document recognition](https://ieeexplore.ieee.org/document/726791). The paper
#   that is usually cited for MNIST. It compares many classifiers on these digits, and convolutional networks do best.
# - Yadav and Bottou (2019), [Cold case: the lost MNIST digits](https://arxiv.org/abs/1905.10498). They reconstruct
#   50,000 test images that were never released, to see the effect of reusing one test set for 25 years. The published
#   error rates were slightly inaccurate, but the ranking of the methods was broadly reliable.
# - Northcutt, Athalye and Mueller (2021),
#   [Pervasive label errors in test sets destabilize machine learning benchmarks](https://arxiv.org/abs/2103.14749). A
#   search for wrong labels in ten well-known test sets. It confirmed 15 in MNIST's.
# - PyTorch, [Saving and loading models](https://docs.pytorch.org/tutorials/beginner/saving_loading_models.html). More
#   about state dicts, and about moving saved weights between devices.
#
# ## Exercises
#
# ### Exercise 7.1: From bytes to inputs (warm-up)
#
# Write `prepare(images)`. It takes a `uint8` tensor of shape `(n, 28, 28)`, such as `full_set.data`. It returns a
# `float32` tensor of shape `(n, 784)`, with the same values that `ToTensor` and `nn.Flatten` would give. The result for
# one image must not depend on the other images in the batch.


# %% tags=["exercise"]
def prepare(images):
    return ...  # your code here


check("7.1", prepare)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# `flatten(1)` joins all the dimensions after the first, so it gives one row for each image. Dividing by 255 also
# converts to `float32`.
#
# Do not divide by `images.max()`. It is 255 for the whole dataset, but it is smaller for a single faint image. The
# prediction for an image would then depend on the other images in its batch. Always prepare new data with the same
# constants as the training data.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def prepare_solution(images):
    return images.flatten(1) / 255


check("7.1", prepare_solution)

# %% [markdown] slides=[{"text": ["The 95% confidence", "This distance is", "Write images_needed(a, margin),", "MNIST accuracies are", "How many images"]}] tags=["slide"]
# ### Exercise 7.2: How large a test set? (warm-up)
#
# The 95% confidence interval of an accuracy $a$ extends 1.96 standard errors to each side. This distance is called the
# *margin of error*. Write `images_needed(a, margin)`, which returns the smallest number of test images for which the
# margin of error is at most `margin`. Both arguments are fractions, such as 0.9 and 0.01.
#
# MNIST accuracies are usually reported to 0.01 percentage points. How many images would you need to measure an accuracy
# of 98.5% with that margin?


# %% tags=["exercise"]
def images_needed(a, margin):
    return ...  # your code here


check("7.2", images_needed)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Call the margin $m$. We need $1.96\sqrt{a(1 - a)/n} \le m$. Squaring both sides and solving for $n$ gives
#
# $$
# n \ge \frac{1.96^2\, a(1 - a)}{m^2},
# $$
#
# which we round up. To halve the margin, you need four times as many images. A margin of 0.01 percentage points is
# $m = 0.0001$, and it needs more than five million.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def images_needed_solution(a, margin):
    return int(np.ceil(1.96**2 * a * (1 - a) / margin**2))


check("7.2", images_needed_solution)
print(f"{images_needed_solution(0.985, 0.0001):,} images")

# %% [markdown]
# ### Exercise 7.3: A confusion matrix by hand (core)
#
# Without scikit-learn, write `confusion(y, predicted, classes)`. The first two arguments are integer tensors of shape
# `(n,)`, and `classes` is the number of classes. Return a tensor of counts of shape `(classes, classes)`, with one row
# for each true class. Some classes may not occur. You may use a loop. Can you also do it without one?


# %% tags=["exercise"]
def confusion(y, predicted, classes):
    return ...  # your code here


check("7.3", confusion)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Number the cells row by row, as we numbered the pixels. With $C$ classes, true class $j$ and predicted class $k$ give
# cell number $Cj + k$. `bincount` counts how often each number occurs, and `minlength` keeps the empty cells at the
# end.
#
# `matrix[y, predicted] += 1` looks correct, but it is not. It reads all the selected cells, adds 1, and writes them
# back. So a cell that is selected a thousand times still ends at 1.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def confusion_solution(y, predicted, classes):
    cells = classes * y + predicted
    return cells.bincount(minlength=classes**2).reshape(classes, classes)


check("7.3", confusion_solution)

# %% [markdown]
# ### Exercise 7.4: Precision and recall from the matrix (core)
#
# Write `precision_recall(matrix)`. It takes a confusion matrix, a tensor of shape `(C, C)` with one row for each true
# class. It returns two tensors of shape `(C,)`: first the precisions, then the recalls. Where a ratio would be 0/0,
# return 0.
#
# Then show on paper that the accuracy is the mean of the recalls, weighted by the sizes of the classes.


# %% tags=["exercise"]
def precision_recall(matrix):
    return ...  # your code here


check("7.4", precision_recall)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Summing over `dim=0` gives one total for each column, which is how often each class was predicted. That is the
# denominator of the precision. Summing over `dim=1` gives the class sizes, for the recall. If a total is 0, its
# numerator is 0 too, so changing the total to 1 gives the result 0.
#
# For the second part, class $c$ has $n_c = \sum_k M_{ck}$ examples, out of $n$. Then
#
# $$
# \begin{aligned}
# \sum_c \frac{n_c}{n}\,\text{recall}_c &= \sum_c \frac{n_c}{n} \frac{M_{cc}}{n_c} \\
# &= \frac{\sum_c M_{cc}}{n},
# \end{aligned}
# $$
#
# which is the accuracy. So a rare class has almost no effect on the accuracy. A model can miss that class completely
# and still have a good score.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def precision_recall_solution(matrix):
    correct = matrix.diagonal()
    precision = correct / matrix.sum(dim=0).clamp(min=1)
    recall = correct / matrix.sum(dim=1).clamp(min=1)
    return precision, recall


check("7.4", precision_recall_solution)

# %% [markdown]
# ### Exercise 7.5: Rejecting uncertain predictions (core)
#
# A machine that sorts letters can pass its uncertain cases to a person. The model's *confidence* for an image is the
# largest of its softmax probabilities. Write `accuracy_when_sure(logits, y, keep)`, which returns the accuracy on the
# `keep` examples with the highest confidence. `logits` has shape `(n, C)`, `y` has shape `(n,)`, and `keep` is a whole
# number.
#
# Try it on `valid_logits`, from our first network. What fraction of the mistakes is removed if a person reads 5% of the
# images?


# %% tags=["exercise"]
def accuracy_when_sure(logits, y, keep):
    return ...  # your code here


check("7.5", accuracy_when_sure)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Apply the softmax first. Adding a constant to all the logits of an image does not change its probabilities, so the
# largest logit is not a measure of confidence. Also, the choice of examples must not use `y`, because the machine will
# not have the labels.
#
# Passing 5% of the images to a person removes most of the mistakes. So when the model is wrong, it is usually less
# confident than when it is correct.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def accuracy_when_sure_solution(logits, y, keep):
    confidence, predicted = logits.softmax(dim=1).max(dim=1)
    kept = confidence.topk(keep).indices
    return (predicted[kept] == y[kept]).float().mean()


check("7.5", accuracy_when_sure_solution)

before = (predicted != y_valid).sum()
after = 9500 * (1 - accuracy_when_sure_solution(valid_logits, y_valid, 9500))
print(f"mistakes removed ≈ {1 - after / before:.0%}")

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell", "claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("share of the mistakes removed", 1 - after / before, 0.6, 0.85)

# %% [markdown]
# ### Exercise 7.6: Move the digit (challenge)
#
# Write `shift(x, pixels)`. It takes flattened images of shape `(n, 784)`, and returns new ones of the same shape. Each
# image is moved to the right by `pixels` columns, or to the left if `pixels` is negative. Ink that leaves the image is
# lost, and the new columns are blank.
#
# A person would hardly notice a shift of three pixels. Predict the validation accuracy of `model` after such a shift.
# Then plot the accuracy for shifts from $-5$ to $5$, and explain the result with the images of the weights.


# %% tags=["exercise"]
def shift(x, pixels):
    return ...  # your code here


check("7.6", shift)

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# Reshape each image to 28 by 28 first. Otherwise, ink moves from the end of one row to the start of the next. `pad`
# adds blank columns on one side, and with a negative width it removes columns from the other side. `roll` would be
# wrong, because it brings the lost ink back on the other side.
#
# A shift of one pixel costs little. A shift of three costs a large part of the accuracy, and at five the model is wrong
# more often than right. Each hidden unit detects a stroke that is a few pixels wide, at a fixed position. After the
# shift, the stroke no longer lies on those weights. All the training digits were centred, so the network never had to
# learn other positions. This is an example of distribution shift.
#
# [Chapter 14](14_faster_and_better.ipynb#Noise,-affine-and-elastic-distortions) improves the network by training it on
# digits that have been moved.
#
# </details>


# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell"]
# @title Solution
def shift_solution(x, pixels):
    images = x.reshape(-1, 28, 28)
    return nn.functional.pad(images, (pixels, -pixels)).flatten(1)


check("7.6", shift_solution)

moved = {}
for pixels in range(-5, 6):
    moved[pixels] = accuracy(model, (shift_solution(x_valid, pixels), y_valid))

fig, ax = plt.subplots(figsize=(5.4, 3))
ax.plot(list(moved), list(moved.values()), marker="o")
ax.set(xlabel="shift to the right, in pixels", ylabel="validation accuracy")
ax.set_ylim(0, 1.05)
ax.yaxis.set_major_formatter(PercentFormatter(1))
plots.show("Accuracy against shift: high near zero, and falling on both sides.")

# %% cellView="form" jupyter={"outputs_hidden": true, "source_hidden": true} tags=["solution", "hide-cell", "claims"]
# @title Checks of the text (you can skip this cell)
from mlpcourse import claims

with claims() as claim:
    claim("accuracy after one pixel", [moved[-1], moved[1]], 0.94, 0.98)
    claim("accuracy after three pixels", [moved[-3], moved[3]], 0.45, 0.75)
    claim("accuracy after five pixels", [moved[-5], moved[5]], 0.05, 0.4)
