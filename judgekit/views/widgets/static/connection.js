// The line to the kernel, and what was typed but has not reached it yet.

const PATIENCE_MS = 2000;

export class Connection {
  screen = null;
  problem = null;
  stalled = false;
  #edits = new Map();
  #request = null;
  #timer = null;

  /** `onChange(refused)` is called after each reply, and when one is overdue. */
  constructor(model, onChange) {
    this.model = model;
    this.onChange = onChange;
    model.on("msg:custom", (reply) => this.#receive(reply));
  }

  /** Whether another screen is due. Sending edits alone holds nothing up. */
  get busy() {
    return !this.screen || Boolean(this.#request?.action);
  }

  /** The form on screen, with the edits that the kernel does not have yet. */
  get form() {
    const here = [...this.#edits.values()].filter(({ place }) => place === this.screen.place);
    return { ...this.screen.form, ...Object.fromEntries(here.map((e) => [e.field, e.value])) };
  }

  /** Edits go with every request until the kernel has taken them. */
  edit(field, value) {
    const { place } = this.screen;
    this.#edits.set(`${place} ${field}`, { place, field, value });
    this.#storeEdits();
  }

  sendEdits() {
    if (this.#edits.size && !this.#request) this.send();
  }

  /** A request says what was on screen, so that the kernel can refuse it if that has changed. */
  send(command = {}) {
    const shown = this.screen && { place: this.screen.place, basis: this.screen.basis };
    this.#request = { ...command, ...shown, id: Math.random(), edits: [...this.#edits.values()] };
    this.#transmit(PATIENCE_MS);
  }

  close() {
    clearTimeout(this.#timer);
  }

  /** A request or its reply can be lost with the connection, so it is repeated, ever less often. */
  #transmit(patience) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.stalled = true;
      this.onChange(false);
      this.#transmit(patience * 1.5);
    }, patience);
    this.model.send(this.#request);
  }

  #receive({ id, problem, editsTaken, screen }) {
    const request = id === this.#request?.id ? this.#request : null;
    if (!this.screen) this.#edits = new Map(JSON.parse(sessionStorage.getItem(screen.work)));
    // A reply to another view of the same widget also moves this one.
    this.screen = screen;
    if (request) {
      if (editsTaken) this.#forget(request.edits);
      // Saving a note says nothing about the choice that could not be saved.
      if (problem || request.action) this.problem = problem;
      clearTimeout(this.#timer);
      this.#request = null;
      this.stalled = false;
    }
    this.onChange(Boolean(request && problem));
    if (request && editsTaken) this.sendEdits();
  }

  #forget(taken) {
    for (const [key, edit] of this.#edits) {
      if (taken.includes(edit)) this.#edits.delete(key);
    }
    this.#storeEdits();
  }

  /** The tab keeps unsent edits, for the widget that takes this one's place after a restart. */
  #storeEdits() {
    if (this.#edits.size)
      sessionStorage.setItem(this.screen.work, JSON.stringify([...this.#edits]));
    else sessionStorage.removeItem(this.screen.work);
  }
}
