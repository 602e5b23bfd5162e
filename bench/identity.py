"""Whether two results have the same bits, and where they first differ."""

from functools import partial

from starfold_gpu.devices import differences

NOT_PART_OF_THE_ANSWER = ("seconds", "provenance")

first_difference = partial(differences.first_difference, ignored=NOT_PART_OF_THE_ANSWER)
