// Package checks holds tests of the tree as a whole: its imports and its manual.
package checks
