// What people type. Whatever could be misread is refused, with the reason.

class Refusal extends Error {}

const DECIMAL = String.raw`(?:\d+(?:[.,]\d*)?|[.,]\d+)`;
const NUMBER = new RegExp(`^[+-]?${DECIMAL}(?:e[+-]?\\d+)?$`, "i");
const ANGLE = new RegExp(
  `^(?<before>[A-Z+-])?\\s*(?<degrees>${DECIMAL})(?:(?:\\s*[°º]\\s*|\\s+)` +
    `(?:(?<minutes>${DECIMAL})(?:(?:\\s*['′’]\\s*|\\s+)` +
    `(?:(?<seconds>${DECIMAL})\\s*(?:["″”]|'')?)?)?)?)?\\s*(?<after>[A-Z])?$`);

const PAIRS = [
  /^([-+−]?\d+\.\d+°?)(?:\s*,\s*|\s+)([-+−]?\d+\.\d+°?)$/,
  /^(\d.*[NS])[\s,;]*(\d.*[EW])$/i,
  /^([NS].*?)[\s,;]*([EW].*)$/i,
  /^(.+);(.+)$/,
];

const tidied = (text) => text.trim().replace(/[−–]/g, "-");
const decimal = (text = "0") => Number(text.replace(",", "."));

function readNumber(text, name) {
  if (NUMBER.test(tidied(text))) return decimal(tidied(text));
  throw new Refusal(`The ${name} must be one number, and “${text}” is not.`);
}

/** The texts of a value and of its error, which may follow it as in "0.7092 ± 0.0001" or "0.7092(1)". */
function separated(valueText, errorText) {
  const [, plain, after] = /^(.+?)(?:±|\+\/-)(.+)$/.exec(valueText) ?? [];
  const [, short, decimals, digits] = /^(.+[.,](\d+))\s*\((\d+)\)\s*$/.exec(valueText) ?? [];
  if (!plain && !short) return [valueText, errorText];
  if (errorText.trim()) throw new Refusal("The error is given twice; empty its own field.");
  return plain ? [plain, after] : [short, `${digits}e-${decimals.length}`];
}

/** A value, its error and its SD. The error was typed as `sds` standard deviations. */
function readMeasurement(valueField, errorField, sds, { symbol, possible: [least, most], largestSd }) {
  const [valueText, errorText] = separated(valueField, errorField);
  const value = readNumber(valueText, "measurement");
  const error = errorText.trim() ? readNumber(errorText.replace(/^\s*±/, ""), "error") : 0, sd = error / sds;
  if (!(value >= (least ?? -Infinity) && value <= (most ?? Infinity))) {
    throw new Refusal(`${symbol} lies between ${least} and ${most}, and ${value} does not.`);
  }
  if (sd < 0) throw new Refusal("An error cannot be negative.");
  if (largestSd && sd > largestSd) {
    throw new Refusal("That error is too large. Type all its decimals, not the last digits alone.");
  }
  return { value, error, sd };
}

/** Decimal degrees, or degrees, minutes and seconds. `sides` are the letters for minus and plus. */
function readAngle(text, name, sides, most) {
  const { before, degrees, minutes, seconds, after } = ANGLE.exec(tidied(text).toUpperCase())?.groups ?? {};
  const side = before ?? after ?? "+", parts = [degrees, minutes, seconds].map(decimal);
  const angle = parts[0] + parts[1] / 60 + parts[2] / 3600;
  const isMixed = (minutes && parts[0] % 1) || (seconds && parts[1] % 1) || (before && after);
  if (!degrees || isMixed || !`+-${sides}`.includes(side) || Math.max(parts[1], parts[2]) >= 60 || angle > most) {
    throw new Refusal(
      `The ${name} must be up to ${most} degrees, such as 12.5, -12.5 or 12°30′ ${sides[0]}, ` +
        `and “${text}” is not.`);
  }
  return side === "-" || side === sides[0] ? -angle : angle;
}

/** The longitude and latitude. Both may be pasted into the first field, as web maps give them. */
function readPlace(latText, lonText) {
  const pair = PAIRS.map((it) => it.exec(latText.trim())).find(Boolean);
  if (pair) [, latText, lonText] = pair;
  const lat = readAngle(latText, "latitude", "SN", 90);
  return [readAngle(lonText, "longitude", "WE", 180), lat];
}
