import type { Finding } from "./values.js";

/** The program under test did something wrong. */
export class Failed extends Error {
  override name = "Failed";
  /** The findings that no `allow` or `known` rule covers. */
  readonly findings: Finding[];

  constructor(report: string, findings: readonly Finding[] = [], options?: ErrorOptions) {
    super(report, options);
    this.findings = findings.filter((finding) => finding.disposition === "failed");
    // Test runners print the enumerable members of an error, and the report has said it all.
    Object.defineProperty(this, "findings", { enumerable: false });
  }
}

/** backlot could not do what was asked. */
export class BacklotError extends Error {
  override name = "BacklotError";
}

/** A setting is wrong. The message is the one that a scenario file would get. */
export class Invalid extends BacklotError {
  override name = "Invalid";
}

/** The request is not allowed here, or its scope is closed. */
export class Refused extends BacklotError {
  override name = "Refused";
}

/** This machine lacks something that `requires` lists. */
export class NotRun extends BacklotError {
  override name = "NotRun";
}
