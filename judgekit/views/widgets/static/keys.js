// What a key means.

// After a digit, these make it part of a text: "2 facts", "1.5", "2nd", "3x".
const NUMBER_GOES_ON = /^(?:[\s\d.,:%/)-]|(?:st|nd|rd|th|[b-hj-z])[\s.,])/;
// A French keyboard has these under 1 and 2. Its next three, " ' (, are too often text.
const FRENCH_DIGITS = { "&": "1", é: "2" };

/** The enabled button that a key stands for. */
export function buttonFor(root, stroke) {
  const buttons = [...root.querySelectorAll("[data-keys]:enabled")];
  const withKey = (key) => buttons.find(({ dataset }) => dataset.keys.split(" ").includes(key));
  return spellings(stroke).map(withKey).find(Boolean);
}

/** The key's name and, for layouts such as French or Hebrew, the digit or letter at its place. */
function spellings({ key, code = "" }) {
  const name = key.length === 1 ? key.toLowerCase() : key;
  const position = code.match(/^(?:Digit|Key)(.)$/)?.[1].toLowerCase();
  const isForeign = key.length === 1 && (key > "~" || code.startsWith("Digit"));
  return position && isForeign ? [name, position] : [name];
}

/**
 * Choosing a level opens a field, so a second thought about the level is typed into that field.
 * This tells such keys from the start of a text, until the first word is over.
 */
export class SecondThought {
  #keys = "";

  constructor(field, levelButtons, level) {
    const keysOf = ({ dataset }) => dataset.keys.split(" ").map((key) => [key, dataset.level]);
    this.levels = new Map([...levelButtons].flatMap(keysOf));
    Object.assign(this, { field, level, before: field.value, isOver: false });
  }

  /** Take the level keys out of the field, or put them back, and return the level that is meant. */
  read() {
    const { field, before } = this;
    const typed = this.#keys + field.value.slice(before.length);
    this.isOver = /\s/.test(typed) || !field.value.startsWith(before);
    if (field.value.startsWith(before)) {
      this.#keys = this.#leadingKeys(typed);
      const text = before + typed.slice(this.#keys.length);
      if (field.value !== text) field.value = text;
    }
    return this.#levelOf(this.#keys.at(-1)) ?? this.level;
  }

  #levelOf(key) {
    return this.levels.get(FRENCH_DIGITS[key] ?? key);
  }

  /** A letter is a key only before a capital, as in "bThis one": words start with it too. */
  #leadingKeys(typed) {
    const [keys] = typed.match(/^\d+|^[a-z&é](?=\p{Lu})/u) ?? [""];
    const areKeys = [...keys].every((key) => this.#levelOf(key));
    return areKeys && !NUMBER_GOES_ON.test(typed.slice(keys.length)) ? keys : "";
  }
}
