// The front end of output.py. Python draws; this shows the markup and its tooltips.

const KEYS = ["ArrowLeft", "ArrowRight", "+", "=", "-"];
const LEAST_DRAG_PX = 5;

function show(page, markup) {
  // The room never shrinks, so the page stays put when a finding replaces a picture.
  page.style.minHeight = `${page.offsetHeight}px`;
  page.innerHTML = markup;
  for (const title of page.querySelectorAll("svg title")) {
    title.parentNode.dataset.tip = title.textContent; // the browser's own tooltip is slow to come
    title.remove();
  }
}

function hover(event, tip, frame) {
  tip.textContent = event.target.dataset.tip ?? "";
  tip.style.left = "0";
  tip.style.left = `${Math.min(event.x - frame.x + 12, frame.width - tip.offsetWidth)}px`;
  tip.style.top = `${event.y - frame.y + 18}px`;
}

/** Send clicks and drags, in the picture's own pixels, and keys. */
function sendGestures(model, page, band) {
  const inPicture = ({ x, y }) => {
    return new DOMPoint(x, y).matrixTransform(page.querySelector("svg").getScreenCTM().inverse());
  };
  page.tabIndex = 0;
  page.onpointerdown = (down) => {
    if (down.button || !down.target.closest("svg")) return;
    page.setPointerCapture(down.pointerId);
    page.onpointermove = ({ x }) => {
      band.style.left = `${Math.min(x, down.x) - page.getBoundingClientRect().x}px`;
      band.style.width = `${Math.abs(x - down.x)}px`;
    };
    page.onpointerup = (up) => {
      const [from, to] = [down, up].map(inPicture);
      const dragged = Math.abs(up.x - down.x) >= LEAST_DRAG_PX;
      model.send(dragged ? ["drag", from.x, to.x] : ["click", to.x, to.y]);
    };
  };
  page.onlostpointercapture = () => {
    page.onpointermove = page.onpointerup = null;
    band.style.width = "0";
  };
  page.onkeydown = (event) => {
    if (!KEYS.includes(event.key) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    model.send(["press", event.key]);
  };
}

function render({ model, el }) {
  el.innerHTML = `<div class="npulab-frame"><div></div><i></i><span role="tooltip"></span></div>`;
  const frame = el.firstChild;
  const [page, band, tip] = frame.children;
  frame.onpointermove = (event) => hover(event, tip, frame.getBoundingClientRect());
  frame.onpointerleave = () => (tip.textContent = "");
  if (model.get("gestures")) sendGestures(model, page, band);
  model.on("change:value", () => show(page, model.get("value")));
  show(page, model.get("value"));
}

export default { render };
