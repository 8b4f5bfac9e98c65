#pragma once

namespace railcheck {

// From here on the first INT or TERM only sets interrupted(), so that results gathered so far can be
// reported; a second ends the process. PIPE and XFSZ are ignored, and show as errors from write().
void catch_interrupts();
bool interrupted();
// Undoes catch_interrupts(), for a program that is about to be exec'ed.
void restore_signals();

// Sleeps; false if interrupted first.
bool pause_for(double seconds);

}  // namespace railcheck
