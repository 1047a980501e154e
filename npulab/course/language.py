"""The language in which the course speaks to a learner."""


def _(template: str) -> str:
    """A whole sentence, with named fields for `str.format`, in the learner's language."""
    return template
