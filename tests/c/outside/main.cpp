// The same project's part in C++.
#include <iostream>
#include <smitap.hpp>

int main() {
    smitap::node node;
    smitap::region whole(node, "main");
    std::cout << smitap::set(node, {"power:device=0"}).read()[0] << " uW\n";
}
