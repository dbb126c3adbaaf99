// Runs before the user's code: hides the server's time zone, bounds native loops, and defines what Rust calls.

(function keepDatesInUtc() {
  const HostDate = Date;
  const dates = HostDate.prototype;
  const { toUTCString } = dates;
  for (const part of ["FullYear", "Month", "Date", "Day", "Hours", "Minutes", "Seconds"]) {
    dates["get" + part] = dates["getUTC" + part];
    if (part !== "Day") dates["set" + part] = dates["setUTC" + part];
  }
  dates.getTimezoneOffset = () => 0;
  dates.toDateString = function () {
    const [day, date, month, year] = toUTCString.call(this).split(/,? /);
    return isNaN(this) ? "Invalid Date" : `${day} ${month} ${date} ${year}`;
  };
  dates.toTimeString = function () {
    const time = toUTCString.call(this).split(" ")[4];
    return isNaN(this) ? "Invalid Date" : `${time} GMT+0000 (Coordinated Universal Time)`;
  };
  dates.toString = function () {
    return isNaN(this) ? "Invalid Date" : `${this.toDateString()} ${this.toTimeString()}`;
  };
  dates.getYear = function () {
    return this.getFullYear() - 1900;
  };
  dates.toLocaleDateString = function () {
    return isNaN(this) ? "Invalid Date" : `${this.getMonth() + 1}/${this.getDate()}/${this.getFullYear()}`;
  };
  dates.toLocaleTimeString = function () {
    const [hours, rest] = [this.getHours(), this.toTimeString().slice(2, 8)];
    return isNaN(this) ? "Invalid Date" : `${hours % 12 || 12}${rest} ${hours < 12 ? "AM" : "PM"}`;
  };
  dates.toLocaleString = function () {
    return isNaN(this) ? "Invalid Date" : `${this.toLocaleDateString()}, ${this.toLocaleTimeString()}`;
  };
  const statesZone = /^[+-]?\d{4,6}(-\d\d){0,2}$|(Z|GMT|UTC?|[ECMP][SD]T)\b|:\d\d(\.\d+)? ?[+-]\d/i;
  const hostParse = HostDate.parse;
  HostDate.parse = (text) =>
    hostParse(statesZone.test(text) ? text : text + (/\dT\d/.test(text) ? "Z" : " GMT"));
  globalThis.Date = dates.constructor = new Proxy(HostDate, {
    apply: () => new HostDate().toString(),
    construct(target, args, newTarget) {
      if (args.length > 1) args = [HostDate.UTC(...args)];
      else if (typeof args[0] === "string") args = [HostDate.parse(args[0])];
      return Reflect.construct(target, args, newTarget);
    },
  });
})();

// Nothing interrupts these methods, and they visit every index of a sparse array.
(function boundNativeLoops() {
  const MAX_LENGTH = 2 ** 25; // More elements than the heap holds.
  const { apply } = Reflect;
  const names = "concat copyWithin flat flatMap join reverse shift slice sort splice toLocaleString unshift";
  function check(array) {
    if (typeof array === "object" && array?.length > MAX_LENGTH) throw new RangeError("Invalid array length");
  }
  for (const name of names.split(" ")) {
    const method = Array.prototype[name];
    Array.prototype[name] = function (...args) {
      check(this);
      if (name === "concat") for (let at = 0; at < args.length; at++) check(args[at]);
      return apply(method, this, args);
    };
  }
})();

// V8 has a console that prints nothing, and bundled libraries call it.
globalThis.console = Object.fromEntries(
  ["assert", "debug", "error", "info", "log", "trace", "warn"].map((name) => [name, () => {}]),
);

Object.defineProperty(globalThis, "__collet", {
  value: (function () {
    const { parse, stringify } = JSON;
    const HostDate = Date;

    // JSON lacks most kinds of value, so all but strings, booleans and finite numbers get a tag.
    function encode(value) {
      switch (typeof value) {
        case "undefined": return ["undefined"];
        case "bigint": return ["bigint", String(value)];
        case "number":
          if (Object.is(value, -0)) return ["number", "-0"];
          return isFinite(value) ? value : ["number", String(value)];
        case "function":
        case "symbol":
          throw new TypeError(`The aggregation state holds a ${typeof value}, which is not serializable`);
      }
      if (typeof value !== "object" || value === null) return value;
      if (Array.isArray(value)) return ["array", Array.from(value, encode)];
      if (value instanceof HostDate) return ["date", encode(value.getTime()), encode(value.microsecond)];
      if (value instanceof Map) return ["Map", encode([...value])];
      if (value instanceof Set) return ["Set", encode([...value])];
      if (ArrayBuffer.isView(value)) return [value[Symbol.toStringTag], encode([...value])];
      return ["object", Object.keys(value).map((key) => [key, encode(value[key])])];
    }

    function decode(value) {
      if (!Array.isArray(value)) return value;
      const [tag, content, extra] = value;
      switch (tag) {
        case "undefined": return undefined;
        case "bigint": return BigInt(content);
        case "number": return Number(content);
        case "array": return content.map(decode);
        case "date": return date(decode(content), decode(extra));
        case "object": return Object.fromEntries(content.map(([key, field]) => [key, decode(field)]));
        default: return new globalThis[tag](decode(content));
      }
    }

    function date(milliseconds, microsecond) {
      const made = new HostDate(milliseconds);
      if (microsecond !== undefined) made.microsecond = microsecond;
      return made;
    }

    let user, constants, states;

    function initial() {
      const state = user.initialState(...constants);
      if (typeof state !== "object" || state === null) {
        throw new TypeError("initialState must return an object");
      }
      return state;
    }

    const save = (state) => stringify(encode(user.serialize ? user.serialize(state) : state));

    function restore(text) {
      const state = decode(parse(text));
      return user.deserialize ? user.deserialize(state) : state;
    }

    return {
      date,
      text: (value) => String(value).toWellFormed(),
      // Undefined unless it is a valid Date.
      civil(value) {
        if (!(value instanceof HostDate) || isNaN(value)) return undefined;
        const microsecond = String(value.microsecond ?? 0).padStart(3, "0");
        return value.toISOString().replace("T", " ").replace("Z", microsecond);
      },

      adopt(module) {
        const needed = ["initialState", "aggregate", "merge", "finalize"];
        if (module.serialize || module.deserialize) needed.push("serialize", "deserialize");
        const missing = needed.find((name) => typeof module[name] !== "function");
        if (missing) throw new TypeError(`The aggregate must export a function ${missing}`);
        user = module;
      },
      begin(values) {
        constants = values;
        states = new Map();
      },
      load: (group, text) => void states.set(group, text === undefined ? initial() : restore(text)),
      add: (group, values) => void user.aggregate(states.get(group), ...values, ...constants),
      merge: (group, text) => void user.merge(states.get(group), restore(text), ...constants),
      unload(group) {
        const state = states.get(group);
        states.delete(group);
        return save(state);
      },
      finalize: (text) => user.finalize(restore(text ?? save(initial())), ...constants),
    };
  })(),
});
