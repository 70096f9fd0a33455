const IGNORED = /[\p{M}\p{Pd}\s]/gu

/**
 * What is left of a key without all that a database may ignore or a plugin may spell otherwise: case, accents, spaces,
 * a UUID's dashes and a number's leading zeros. test/scenarios/keys.json has examples.
 */
export function looseForm(key: string): string {
  return key.normalize('NFKD').replace(IGNORED, '').toUpperCase().toLowerCase().replace(/^0+/, '')
}
