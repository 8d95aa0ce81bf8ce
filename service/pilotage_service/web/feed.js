// Keeps one reply of the API fresh, without loading the service: a slow reply is asked for less often.

const REST_FACTOR = 25;
const [LEAST_REST_MS, MOST_REST_MS] = [250, 10000];

export class Feed {
  /** The last reply, and the refusal since, if any. */
  value;
  error;
  #isIdle = true;
  #isWanted = false;
  #round = 0;

  constructor(signal, load, onChange) {
    Object.assign(this, { signal, load, onChange });
  }

  /** Load again, as soon as the pace allows. */
  refresh() {
    if (this.#isIdle) this.reload();
    else this.#isWanted = true;
  }

  /** Load at once, for the user asked. A reply that is on its way is dropped. */
  async reload() {
    if (this.signal.aborted) return;
    const [round, start] = [++this.#round, performance.now()];
    const isCurrent = () => round === this.#round && !this.signal.aborted;
    this.#isIdle = this.#isWanted = false;
    const outcome = await this.load().then(
      (value) => ({ value, error: undefined }),
      (error) => ({ error }),
    );
    if (!isCurrent()) return;
    Object.assign(this, outcome);
    this.#isWanted ||= [0, 503].includes(this.error?.status);
    const rest = Math.min(
      Math.max(REST_FACTOR * (performance.now() - start), this.error ? 2000 : LEAST_REST_MS),
      MOST_REST_MS,
    );
    setTimeout(() => {
      if (!isCurrent()) return;
      this.#isIdle = true;
      if (this.#isWanted) this.reload();
    }, rest);
    this.onChange();
  }
}
