"""Getting the course to a learner: their copy, its language, and JupyterLab on it."""
