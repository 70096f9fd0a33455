// Runs once before the interop tests: they take the Java client from Maven's local repository, as its users do.
import { inCheckout, maven, onJava17 } from './java.ts'

export async function setup() {
  await maven(inCheckout('java'), ['install', '-DskipTests'], onJava17())
}
