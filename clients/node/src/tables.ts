/**
 * The tables of scenario files. The common keys are spelt out for editors; backlot itself checks
 * all of them, with the messages that a file would get.
 */

export type Table = Record<string, unknown>;

/** With a unit, such as `"250ms"` or `"2h"`. */
export type Duration = string;

/** argv, or a string for `sh -c`. */
export type Command = string | readonly string[];

/** A text that must occur, a table such as `{ matches: "^ok" }`, or a list that must all hold. */
export type Matcher = string | Table | readonly (string | Table)[];

export interface StepKeys extends Table {
  name?: string;
  stdin?: string;
  env?: Record<string, string>;
  cwd?: string;
  tty?: boolean | { cols?: number; rows?: number };
  ready?: Table;
  timeout?: Duration;
  within?: Duration;
  /** A code, a signal's name, a list of those, `"nonzero"` or `"any"`. */
  exit?: number | string | readonly (number | string)[];
  stdout?: Matcher;
  stderr?: Matcher;
  output?: Matcher;
  screen?: Matcher;
  /** For `send` on a terminal, such as `["Up", "Enter"]`. */
  keys?: readonly string[];
  capture?: Table;
}

/** An entry of `allow` or `known`. */
export interface Rule extends Table {
  kind: string;
  /** A regex on the finding's subject. */
  matches?: string;
  reason?: string;
  issue?: string;
}

/** The top-level keys of a scenario, without `step` and `matrix`. */
export interface Settings extends Table {
  use?: readonly string[];
  sandbox?: Table;
  env?: Record<string, string>;
  files?: Record<string, string | Table>;
  fake?: Record<string, Table>;
  fault?: Record<string, Table>;
  credential?: Record<string, Table>;
  service?: Record<string, StepKeys & { start: Command }>;
  allow?: readonly Rule[];
  known?: readonly Rule[];
  clock?: Table;
}
