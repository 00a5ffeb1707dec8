#include "evaluation_finder.hpp"

#include <doctest/doctest.h>

#include <string>

using trainprof::python::EvaluationFinder;

namespace {

struct FollowedLoop {
  std::string counted;  // a character for each call: '#' if it was evaluation, '>' if generation
  std::size_t mark = 0;
  char current = '.';
};
FollowedLoop followed_loop;

void follow_loop(int change) {
  auto& [counted, mark, current] = followed_loop;
  if (change == TRAINPROF_EVALUATION_WAS_NONE) {
    counted.assign(counted.size(), '.');
  } else if (change == TRAINPROF_EVALUATION_MAY_BEGIN || change == TRAINPROF_EVALUATION_ENDS) {
    mark = counted.size();
    current = '.';
  } else {
    current = change == TRAINPROF_EVALUATION_HAS_BEGUN ? '#' : '>';
    counted.replace(mark, counted.npos, counted.size() - mark, current);
  }
}

trainprof::python::InputShapes shapes(int rows, int columns = 10) {
  return {{{rows, columns, 1.0 * rows * columns}}};
}

// A letter for each call of a script.
//   I, N  iter() and next() of the training loader     i, n     of another
//   X, x  the next() at which each runs out
//   F     a pass with gradients; G in eval mode        f        one without; g in eval mode
//   t     a teacher's, without and in eval mode        E, T     eval() and train()
//   U     backward and the update                      H        Hugging Face's generate()
//   a     a pass without gradients on one sample       W        on four batches at once
//   1-9   one on that many tokens                      Q        the job's end
std::string evaluation_in(std::string_view script) {
  followed_loop = {};
  EvaluationFinder finder(follow_loop);
  const char model = 0, teacher = 0, training = 0, held_out = 0;
  std::uint64_t step = 1;
  bool is_in_training_mode = true;
  for (const char call : script) {
    if (call == 'I' || call == 'i') {
      finder.start_loader(true);
      const char* const loader = call == 'I' ? &training : &held_out;
      finder.loader_started(loader, loader);
    }
    if (call == 'N' || call == 'X') finder.fetch(&training, true);
    if (call == 'X') finder.loader_ran_out(&training);
    if (call == 'n' || call == 'x') finder.fetch(&held_out, true);
    if (call == 'x') finder.loader_ran_out(&held_out);
    if (std::string_view("FGfg").find(call) != std::string_view::npos)
      finder.pass(
          {&model, call == 'F' || call == 'G', call == 'G' || call == 'g', step, shapes(8)});
    if (call == 't') finder.pass({&teacher, false, true, step, shapes(8)});
    if (call == 'a' || call == 'W')
      finder.pass({&model, false, !is_in_training_mode, step, shapes(call == 'a' ? 1 : 32)});
    if (call >= '1' && call <= '9')
      finder.pass({&model, false, !is_in_training_mode, step, shapes(8, call - '0')});
    if (call == 'H') finder.generate();
    if (call == 'Q') finder.finish();
    if (call == 'E') finder.call_eval(is_in_training_mode);
    if (call == 'T') finder.call_train();
    if (call == 'E' || call == 'T') is_in_training_mode = call == 'T';
    if (call == 'U') {
      finder.train();
      ++step;
    }
    followed_loop.counted += followed_loop.current;
  }
  return followed_loop.counted;
}

}  // namespace

TEST_CASE("a validation pass is found from its first call on, however the script writes it") {
  CHECK(evaluation_in("INFUEingngxTNFU") == "....######.....");
  CHECK(evaluation_in("INFUinfnfxNFU") == "....#####....");      // the mode is left alone
  CHECK(evaluation_in("INFUEinGnGxTNFU") == "....######.....");  // gradients are left on
  CHECK(evaluation_in("INFUintxNFU") == "....###....");          // an average, on one batch
  CHECK(evaluation_in("INFUinfnfNFU") == "....#####...");        // it breaks off
  CHECK(evaluation_in("FUEggTFU") == "..###...");                // no loader
  CHECK(evaluation_in("INFUNEingxTFU") == ".....####....");      // after a training batch came
  CHECK(evaluation_in("INFUEINgNgTINFU") == "....######.....");  // on the training set
  CHECK(evaluation_in("INFUEingx-gTNFU") == "....####..#....");  // a sample, after other work
  CHECK(evaluation_in("EingngxTINFU") == "######......");        // before training
  CHECK(evaluation_in("INFUEingxTNFUEingxTNFU") == "....####.....####.....");
}

TEST_CASE("a loader that may be the next epoch's is validation once it ends without training") {
  CHECK(evaluation_in("INFUXinfnfxINFU") == ".....#####.....");
  CHECK(evaluation_in("INFUXinfnfINFU") == ".....#####....");
  std::string long_one = "i";
  for (int batch = 0; batch < 40; ++batch) long_one += "nf";
  CHECK(evaluation_in(long_one + "Q") == std::string(long_one.size(), '#') + '.');
  CHECK(evaluation_in(long_one + "FU") == std::string(long_one.size() + 2, '.'));
}

TEST_CASE("a held-out batch that is fetched before eval() is part of the evaluation") {
  CHECK(evaluation_in("iINFUnEgTNFU") == ".....###....");
  CHECK(evaluation_in("INFUinEgTNFU") == "....####....");
  CHECK(evaluation_in("iINFUNEgTFU") == "......##...");
}

TEST_CASE("training resumes without a call of train()") {
  CHECK(evaluation_in("INFUEingxINGUNGU") == "....####........");
  CHECK(evaluation_in("FUEgGUGU") == "..##....");
}

TEST_CASE("passes without gradients that are part of training are no evaluation") {
  for (const std::string script : {
           "INtFUNtFUINtFUNtFU",             // a teacher, over two epochs
           "INTEtFUNTEtFUNTEtFU",            // which is put in its mode in every step
           "INtFUNtFUTEINtFUNtFU",           // or in every epoch
           "INEggTFUNEggTFUNEggTFU",         // pseudo-labels
           "INtFNtFNtFUNtFNtFNtFU",          // accumulation
           "iINntFUNntFUNntFU",              // a second loader in every step
           "EINGUNGUEINGUNGU",               // a model that is trained in eval mode
           "INFNFNFUNFNFNFU",                // several passes before one backward
           "INFUINfNfFFUNfNfFFU",            // features of several batches, gathered for one loss
           "INfNfNfFUNfNfFUXinfnfFU",        // batches that are scored and skipped
           "INEttttttttFUNTEttttttttFU",     // a frozen encoder that takes a batch in chunks
           "EtGUEttttttttGU",                // and with no loader
           "INNNNNFUNFU",                    // batches that are thrown away
           "FUFUFUFUFUfFUFUfffFU",           // self-conditioning and recycling, in some steps
           "ffffffffFUffffffffFU",           // gradient caching
           "ttttttttFUFUFUttttttttFU",       // a buffer of a frozen model's features
           "INffffffffFUFUFUNffffffffFUFU",  // log-probabilities, for several updates on a batch
           "HffFUFUFUEHggggggggTFU",         // and after generating it
           "INFUNFUNfffFUNFU",               // a reference, now and then
       }) {
    CHECK_MESSAGE(evaluation_in(script) == std::string(script.size(), '.'), script);
  }
}

TEST_CASE("validation after every step, with no loader, takes several passes to show") {
  CHECK(evaluation_in("FUEgTFUEggggggggTFU") == "..##...#########...");
}

TEST_CASE("batches of the training loader that are scored in eval mode are no evaluation") {
  CHECK(evaluation_in("INEgTFUNEgTFUXIENgNgNgTFU") == ".........................");
}

TEST_CASE("validation with neither a loader nor eval() is a run of passes that is not usual") {
  CHECK(evaluation_in("FUFUffffFU") == "....####..");
  CHECK(evaluation_in("FUFUffFUFUFUFUFUffFU") == "....##..........##..");
  CHECK(evaluation_in("FUFUWFU") == "....#..");                  // all of the set at once
  CHECK(evaluation_in("FUFUttFU") == "....##..");                // an average's
  CHECK(evaluation_in("INFUNFUffNFU") == ".......##...");        // training has a loader
  CHECK(evaluation_in("INFUNffffffffFU") == ".....########..");  // whose batch is waiting
  CHECK(evaluation_in("ffffFUFUFUffffFU") == "..........####..");
  CHECK(evaluation_in("INtFUNtFUffNtFU") == ".........##....");  // beside a teacher
}

TEST_CASE("rollouts are no evaluation") {
  for (const std::string script : {
           "EaaaaaaaaTFUFUFUEaaaaaaaaTFUFU",
           "aaaaaaaaFUFUFUaaaaaaaaWFUFUWFU",  // with the values of the whole buffer
           "EaaaaaaaaTFUEaaaaaaaaTFU",
       }) {
    CHECK_MESSAGE(evaluation_in(script) == std::string(script.size(), '.'), script);
  }
  // On inputs like those of training, it shows by coming before every update.
  CHECK(evaluation_in("EggggggggTFUEggggggggTFU") == "#########...............");
  // Validation on single samples does not come before the first.
  CHECK(evaluation_in("FUFUEaaTFU") == "....###...");
}

TEST_CASE("a loop that decodes token by token is generation") {
  CHECK(evaluation_in("FUFUE23456TFU") == "....>>>>>>...");
  CHECK(evaluation_in("23456FU23456FU") == ">>>>>..>>>>>..");
  CHECK(evaluation_in("FU511111FU") == "..>>>>>>..");      // with a cache
  CHECK(evaluation_in("FU23456666FU") == "..>>>>>>>>..");  // in a window
  CHECK(evaluation_in("2345623456FU") == ">>>>>>>>>>..");  // two prompts
  CHECK(evaluation_in("INE23456ttTFUFUNE23456tgTFU") == "..>>>>>>........>>>>>>.....");
  CHECK(evaluation_in("FUEggg234567TFU") == "..########>>...");  // a sample after validation
  CHECK(evaluation_in("FUE1111111TFU") == "..########...");      // one id for each sample
}
