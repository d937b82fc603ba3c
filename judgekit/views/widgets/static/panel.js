// What the widgets share: drawing each screen that the kernel sends.
import { Connection } from "./connection.js";
import { Controls } from "./controls.js";
import { h, isTextField, patch } from "./dom.js";
import { offerFocus } from "./notebook.js";
import { fillTexts, keepInView } from "./reading.js";

const WAITING =
  "Waiting for the kernel. Text that you type is kept; other keys and clicks are ignored. " +
  "If this lasts, press Shift+Enter to run the cell again and carry on from what is saved.";

/** Make a widget from `draw(screen, form)`, which returns its elements. */
export function widget(options) {
  return {
    render({ model, el }) {
      const panel = new Panel(model, options);
      el.append(panel.root);
      return () => panel.kernel.close();
    },
  };
}

class Panel {
  constructor(model, { name, draw, takesFocus = false }) {
    Object.assign(this, { draw, takesFocus });
    // The last two classes stop JupyterLab from typesetting what lies between dollar signs.
    const selector = `div.jk-panel.jk-${name}.tex2jax_ignore.mathjax_ignore`;
    this.root = h(selector, { tabindex: 0, role: "group", "aria-label": `judgekit ${name}` });
    this.kernel = new Connection(model, (refused) => {
      this.#redraw();
      controls.resume(refused);
    });
    const controls = new Controls(this.root, this.kernel, () => this.#redraw());
    this.kernel.send();
  }

  #redraw() {
    const { root, kernel } = this;
    const focused = root.contains(document.activeElement) ? document.activeElement : null;
    const alert = kernel.stalled ? WAITING : kernel.problem && `Not saved. ${kernel.problem}`;
    const content = kernel.screen && this.draw(kernel.screen, kernel.form);
    patch(root, h("div", {}, h("p.jk-alert", { role: "alert" }, alert), content));
    if (focused && (!focused.isConnected || focused.disabled)) {
      // Someone in mid-sentence stays in the field, or their next letters would be commands.
      const field = isTextField(focused) && root.querySelector(`[name="${focused.name}"]`);
      (field || root).focus({ preventScroll: true });
    }
    if (alert && focused) root.firstChild.scrollIntoView({ block: "nearest" });
    const criterion = root.querySelector(".jk-criterion[aria-current=true]");
    keepInView(criterion, criterion?.closest(".jk-criteria"));
    fillTexts(root);
    if (this.takesFocus && kernel.screen) {
      this.takesFocus = false;
      offerFocus(root);
    }
  }
}
