// Makes JupyterLab edit a %%ascendc cell as C++: its colours, its indentation and its comments.
(() => {
  const CPP = "text/x-c++src";

  function follow(cell, notebook) {
    const update = () => {
      const isCpp = /^\s*%%ascendc\b/.test(cell.sharedModel.getSource());
      if (isCpp !== (cell.mimeType === CPP)) cell.mimeType = isCpp ? CPP : notebook.codeMimetype;
    };
    cell.contentChanged.connect(update);
    cell.mimeTypeChanged.connect(update); // the notebook resets it when a kernel starts
    update();
  }

  function createNew({ content: notebook, model }) {
    const followAll = (cells) => cells.forEach((cell) => cell.type === "code" && follow(cell, notebook));
    model.cells.changed.connect((_, change) => followAll(change.newValues));
    followAll([...model.cells]);
  }

  const activate = (app) => app.docRegistry.addWidgetExtension("Notebook", { createNew });
  const plugin = { id: "npulab-ascendc:cells", autoStart: true, activate };
  // This is all that JupyterLab asks of a prebuilt extension, so there is nothing to build.
  const container = { init() {}, get: async () => () => ({ __esModule: true, default: plugin }) };
  (window._JUPYTERLAB ??= {})["npulab-ascendc"] = container;
})();
